// Builds the lookup table of a quantised function of one input. The GPU uses the same table.
#ifndef LN_CPU_ELEMENTWISE_QUANTIZED_MAPS_H
#define LN_CPU_ELEMENTWISE_QUANTIZED_MAPS_H

#include "device/jobs/quantize.h"

// Works out the table of a job that has none.
void ln_tabulate_look_up(const ln_look_up_job *job, uint8_t table[LN_BYTE_VALUES]);

#endif
