#include "fuzz/tree.h"

#include <math.h>
#include <string.h>

#include "core/memory.h"
#include "native/host.h"

enum { MAX_MESSAGES = 1 << 14 };

static _Alignas(16) uint8_t space[64 << 20];
static size_t used;
static uint64_t state;

void tree_begin(unsigned seed) {
  used = 0;
  state = seed;
}

void *tree_alloc(size_t size) {
  REQUIRE(size <= sizeof space - used);
  used += ln_round_up(size, 16);
  return memset(space + used - ln_round_up(size, 16), 0, size);
}

static void *allocate(void *context, size_t size) {
  (void)context;
  return size < sizeof space / 2 - ln_min(used, sizeof space / 2) ? tree_alloc(size) : NULL;
}

static void keep(void *context, void *block) { (void)context, (void)block; }

Onnx__ModelProto *tree_parse(const uint8_t *bytes, size_t size) {
  Onnx__ModelProto *model =
      onnx__model_proto__unpack(&(ProtobufCAllocator){allocate, keep, NULL}, size, bytes);
  return model && model->graph ? model : NULL;
}

size_t tree_write(const Onnx__ModelProto *model, uint8_t *bytes, size_t capacity) {
  if (onnx__model_proto__get_packed_size(model) > capacity) return 0;
  return onnx__model_proto__pack(model, bytes);
}

static void collect(ProtobufCMessage *message, const ProtobufCMessageDescriptor *kind,
                    message_list *list) {
  if (!message || list->count == MAX_MESSAGES) return;
  if (!kind || message->descriptor == kind) list->items[list->count++] = message;
  for (size_t i = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    void *member = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
      ProtobufCMessage **items = *(ProtobufCMessage ***)member;
      for (size_t j = 0; j < *(size_t *)quantifier; j++) collect(items[j], kind, list);
    } else if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) ||
               *(uint32_t *)quantifier == field->id) {
      collect(*(ProtobufCMessage **)member, kind, list);
    }
  }
}

message_list tree_find(void *root, const ProtobufCMessageDescriptor *kind) {
  static ProtobufCMessage *found[MAX_MESSAGES];
  message_list list = {found, 0};
  collect(root, kind, &list);
  list.items = tree_join(found, list.count * sizeof(void *), NULL, 0);
  return list;
}

void *tree_pick(void *root, const ProtobufCMessageDescriptor *kind) {
  message_list list = tree_find(root, kind);
  return list.count ? list.items[random_below(list.count)] : NULL;
}

void *tree_join(const void *first, size_t first_size, const void *second, size_t second_size) {
  char *both = tree_alloc(first_size + second_size);
  if (first_size) memcpy(both, first, first_size);
  if (second_size) memcpy(both + first_size, second, second_size);
  return both;
}

size_t random_below(size_t bound) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return bound ? (state >> 33) % bound : 0;
}

int64_t random_integer(void) {
  if (random_below(4)) return (int64_t)random_below(random_below(4) ? 8 : 36) - 2;
  static const int powers[] = {7, 8, 15, 16, 20, 29, 30, 31, 32, 33, 53, 61, 62, 63};
  uint64_t value = ((uint64_t)1 << powers[random_below(LN_COUNT_OF(powers))]) + random_below(3) - 1;
  return (int64_t)(random_below(3) ? value : -value);
}

double random_float(void) {
  static const double edges[] = {NAN, INFINITY, -INFINITY, -0.0, 1e-45, 1e-20, 3e38, -3e38};
  if (!random_below(3)) return edges[random_below(LN_COUNT_OF(edges))];
  return (double)random_integer() / (double)(1 + random_below(4));
}
