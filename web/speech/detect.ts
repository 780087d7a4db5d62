// const model = await load('silero-vad.onnx');
// const segments = findSegments(await speechProbabilities(model, samples));
import type { AsyncModel, Tensor, TensorFeed } from 'linnet-onnx/worker';

export const RATE = 16000;
export const FRAME = 512;
const CONTEXT = 64; // samples of the frame before, which the model wants to see again
const SHORTEST_PAUSE = 0.15; // seconds

/** For each frame of mono sound at 16 kHz, the probability that it holds speech. */
export async function speechProbabilities(
  model: AsyncModel,
  samples: Float32Array,
  signal?: AbortSignal,
): Promise<Float32Array> {
  const probabilities = new Float32Array(Math.floor(samples.length / FRAME));
  const input = { dims: [1, CONTEXT + FRAME], data: new Float32Array(CONTEXT + FRAME) };
  let state: TensorFeed = { dims: [2, 1, 128], data: new Float32Array(256) };
  for (let frame = 0; frame < probabilities.length; frame++) {
    input.data.copyWithin(0, FRAME);
    input.data.set(samples.subarray(frame * FRAME, (frame + 1) * FRAME), CONTEXT);
    const result: Record<'output' | 'stateN', Tensor<'float32'>> = await model.run(
      { input, state, sr: RATE },
      { signal },
    );
    probabilities.set(result.output.data, frame);
    state = result.stateN;
  }
  return probabilities;
}

/** In seconds. */
export interface Segment {
  start: number;
  end: number;
}

export function findSegments(probabilities: Float32Array): Segment[] {
  const segments: Segment[] = [];
  probabilities.forEach((probability, frame) => {
    const [start, end] = [(frame * FRAME) / RATE, ((frame + 1) * FRAME) / RATE];
    const last = segments.at(-1);
    // Going on takes less certainty than starting, so that segments do not flicker.
    if (last && start - last.end < SHORTEST_PAUSE && probability > 0.35) last.end = end;
    else if (probability > 0.5) segments.push({ start, end });
  });
  return segments;
}
