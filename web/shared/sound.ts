// Decodes a sound file to one channel.

function dot(a: Float32Array, b: Float32Array): number {
  return a.reduce((sum, value, index) => sum + value * (b[index] as number), 0);
}

/** A channel that was wired the wrong way round would cancel the others in the mix. */
function alignPolarity(sound: AudioBuffer): void {
  const channels = Array.from({ length: sound.numberOfChannels }, (_, i) =>
    sound.getChannelData(i),
  );
  const loudest = channels.reduce((a, b) => (dot(b, b) > dot(a, a) ? b : a));
  for (const channel of channels) {
    if (channel !== loudest && dot(channel, loudest) < 0)
      channel.set(channel.map((value) => -value));
  }
}

/** Mono, at the given rate. */
export async function decodeSound(sound: Blob, rate: number): Promise<Float32Array> {
  const decoded = await new OfflineAudioContext(1, 1, rate)
    .decodeAudioData(await sound.arrayBuffer())
    .catch(() => Promise.reject(new Error('This browser cannot read that file as sound.')));
  alignPolarity(decoded);
  const mixer = new OfflineAudioContext(1, decoded.length, rate);
  const source = new AudioBufferSourceNode(mixer, { buffer: decoded });
  source.connect(mixer.destination);
  source.start();
  return (await mixer.startRendering()).getChannelData(0);
}
