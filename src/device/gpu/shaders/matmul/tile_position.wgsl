// Which batch a workgroup of a matmul works on, and which of its u.across by u.down tiles.
#include divide

struct Tile { batch: i32, across: i32, down: i32 }

fn tile_of(group: vec3u) -> Tile {
  let line = divide(group_number(group), u.across);
  if (u.batches == 1 && line.quotient < u.down) { return Tile(0, line.remainder, line.quotient); }
  let matrix = divide(line.quotient, u.down);
  return Tile(matrix.quotient, line.remainder, matrix.remainder);
}
