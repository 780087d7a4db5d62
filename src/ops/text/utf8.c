// Decodes and encodes one UTF-8 character.
#include "ops/text/utf8.h"

uint32_t ln_utf8_next(const char **text, const char *end) {
  const uint8_t *bytes = (const uint8_t *)(*text)++;
  uint32_t character = bytes[0];
  if (character < 0x80) return character;
  size_t following = character < 0xe0 ? 1 : character < 0xf0 ? 2 : 3;
  if (character < 0xc2 || character > 0xf4 || following > (size_t)(end - *text)) return 0xfffd;
  character &= 0x3fU >> following;
  for (size_t i = 1; i <= following; i++) {
    if (bytes[i] >> 6 != 2) return 0xfffd;
    character = character << 6 | (bytes[i] & 0x3f);
  }
  *text += following;
  return character;
}

size_t ln_utf8_write(char *text, uint32_t character) {
  size_t following = (size_t)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  for (size_t i = following; i; i--, character >>= 6) text[i] = (char)(0x80 | (character & 0x3f));
  text[0] = (char)(following ? 0xff80U >> following | character : character);
  return following + 1;
}
