// Included ahead of each file that uses LN_OP, this leaves empty the rows that were
// not chosen. chosen.h defines LN_CHOSEN_Add and its like as a comma, which moves LN_ROW into third
// place.
#include "chosen.h"

#define LN_OP(name, ...) LN_THIRD(LN_CHOSEN_##name, LN_ROW, LN_EMPTY_ROW, )(name, __VA_ARGS__)
#define LN_EMPTY_ROW(...) {.name = ""}
#define LN_THIRD(...) LN_THIRD_OF(__VA_ARGS__)
#define LN_THIRD_OF(first, second, third, ...) third
