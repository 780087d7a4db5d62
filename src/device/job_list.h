// Every job, one a line, by family. A JOB runs on both devices, and a CPU_JOB on the CPU alone.
// This list is included several times, so it has no guard.
// clang-format off

// jobs/stages.h
JOB(stages)
