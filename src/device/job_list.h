// Every job, one a line, by family. A JOB runs on both devices, and a CPU_JOB on the CPU alone.
// This list is included several times, so it has no guard.
// clang-format off

// jobs/stages.h
JOB(stages)

// jobs/map.h
JOB(map)

// jobs/movement.h
JOB(convert)
JOB(gather)
JOB(scatter)
JOB(one_hot)
JOB(pad)
JOB(triangle)

// jobs/conv.h
JOB(conv)
CPU_JOB(conv_block)
JOB(conv_transpose)
PACK_JOB(pack_conv)

// jobs/image.h
JOB(pool)
JOB(resample)
JOB(sample)

// jobs/attention.h
JOB(attention)
JOB(rotate)
CPU_JOB(cache_codes)

// jobs/recurrence.h
JOB(linear_attention)
JOB(causal_conv)

// jobs/products.h
JOB(matmul)
PACK_JOB(pack_matrix)
JOB(nbits)
PACK_JOB(pack_nbits)
JOB(gather_blocks)

// jobs/experts.h
JOB(experts)
PACK_JOB(pack_experts)
JOB(grouped_product)

// jobs/reduce.h
JOB(reduce)
JOB(running_sum)
JOB(softmax)
JOB(top_k)

// jobs/norm.h
JOB(layer_norm)
JOB(channel_norm)
JOB(unit_norm)
CPU_JOB(response_norm)
JOB(embed)

// jobs/recurrent.h
JOB(recurrent)
PACK_JOB(pack_recurrent)

// jobs/bytes.h
JOB(quantize)
JOB(quantize_to_fit)
JOB(look_up)
JOB(combine_levels)
JOB(integer_product)
PACK_JOB(pack_integers)

// jobs/token.h
JOB(choose_token)
