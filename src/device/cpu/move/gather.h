// Turns the indices of a gather or a scatter into a list of rows of the data.
#ifndef LN_CPU_MOVE_GATHER_H
#define LN_CPU_MOVE_GATHER_H

#include "device/jobs/movement.h"

// Places in a dense tensor that is seen as a list of rows.
typedef struct {
  size_t *rows; // `few`, or scratch memory
  size_t count, row_length;
  size_t few[32];
} ln_row_list;

// Checks every index. For LN_SELECT_ROWS, the rows are those of the first table.
bool ln_list_rows(ln_call *call, const ln_shape *data, const ln_selection *selection,
                  ln_row_list *list);

#endif
