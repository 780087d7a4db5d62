// Every job, one a line, by family. A JOB runs on both devices, and a CPU_JOB on the CPU alone.
// This list is included several times, so it has no guard.
// clang-format off

// jobs/stages.h
JOB(stages)

// jobs/map.h
JOB(map)
JOB(unary)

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
JOB(grid_sample)

// jobs/attention.h
JOB(attention)
JOB(rotate)
CPU_JOB(kv_quantize)

// jobs/recurrence.h
JOB(linear_attention)
JOB(causal_conv)

// jobs/matmul.h
JOB(matmul)
PACK_JOB(pack_matrix)
JOB(nbits)
PACK_JOB(pack_nbits)
JOB(gather_blocks)

// jobs/experts.h
JOB(experts)
PACK_JOB(pack_experts)
JOB(grouped_matmul)

// jobs/reduce.h
JOB(reduce)
JOB(prefix_sum)
JOB(softmax)
JOB(top_k)

// jobs/norm.h
JOB(layer_norm)
JOB(channel_norm)
JOB(lp_norm)
CPU_JOB(response_norm)
JOB(embed)

// jobs/recurrent.h
JOB(recurrent)
PACK_JOB(pack_recurrent)

// jobs/quantize.h
JOB(quantize)
JOB(dynamic_quantize)
JOB(look_up)
JOB(quantized_binary)
JOB(integer_matmul)
PACK_JOB(pack_integers)

// jobs/token.h
JOB(choose_token)
