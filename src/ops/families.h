// Every LN_FAMILY, one a line. registry.c includes this list twice, so it has no guard.
// clang-format off
FAMILY(views)
FAMILY(softmax)
FAMILY(layer_norm)
FAMILY(slice)
FAMILY(generate)
FAMILY(pad)
FAMILY(cast)
FAMILY(gather)
FAMILY(flow)
FAMILY(pool)
FAMILY(resize)
FAMILY(channel_norm)
