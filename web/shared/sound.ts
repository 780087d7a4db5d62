/** Mono, at the given rate. */
export async function decodeSound(sound: Blob, rate: number): Promise<Float32Array> {
  const decoded = await new OfflineAudioContext(1, 1, rate)
    .decodeAudioData(await sound.arrayBuffer())
    .catch(() => Promise.reject(new Error('This browser cannot read that file as sound.')));
  const mixer = new OfflineAudioContext(1, decoded.length, rate);
  const source = new AudioBufferSourceNode(mixer, { buffer: decoded });
  source.connect(mixer.destination);
  source.start();
  return (await mixer.startRendering()).getChannelData(0);
}
