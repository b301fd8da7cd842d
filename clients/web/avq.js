// The browser's client of avq. Options, requests and events are the messages of protos/avq/v1 in
// protobuf's JSON, which leaves out a field that is zero, false or empty.

const CHUNK_SECONDS = 0.02;
const KEPT_SECONDS = 30; // Of audio, for `Stream.clip`.
const STALE_SECONDS = 3; // A command that comes late is worse than one that is lost.
const FINISH_SECONDS = 30; // For the last events, from a server that may have hung.
const PROCESSOR = "avq-capture";
// The recogniser copes with noise and level better than with a browser's cures for them.
const RAW_AUDIO = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const MICROPHONE_FAULTS = {
  NotAllowedError: "The microphone is blocked: allow it for this page in the address bar.",
  NotFoundError: "There is no microphone: plug one in, and try again.",
};

/** `status` is the name of a gRPC status, or "MICROPHONE". */
export class AvqError extends Error {
  constructor({ status, message }) {
    super(message);
    this.status = status;
  }
}

export class Client {
  /** By default the server is the one that this module came from. */
  constructor({ server = import.meta.url, token = "" } = {}) {
    this.server = server;
    this.token = token;
  }

  /** Call any method but Recognize, by its name. `toBase64` makes a field of bytes. */
  async call(method, request = {}) {
    const headers = new Headers({ "Content-Type": "application/json" });
    if (this.token) headers.set("Authorization", `Bearer ${this.token}`);
    const url = new URL(`v1/${method}`, this.server);
    const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(request) })
      .then((response) => response.json())
      .catch(() => Promise.reject(lostServer()));
    if (reply.error) throw new AvqError(reply.error);
    return reply;
  }

  /** Listen to the microphone, or play and hear `recording`, the ArrayBuffer of an audio file. */
  async listen(options = {}, { recording } = {}) {
    if (!isSecureContext) {
      const message = "Browsers let a page listen only on localhost or over HTTPS.";
      throw new AvqError({ status: "MICROPHONE", message });
    }
    const context = new AudioContext();
    let source;
    try {
      source = await (recording ? playback(context, recording) : microphone(context));
      await context.audioWorklet.addModule(import.meta.url);
      await context.resume();
      return new Stream(await this.#connect(), source, options);
    } catch (error) {
      release(context, source);
      throw error;
    }
  }

  async #connect() {
    const url = new URL("v1/recognize", this.server);
    url.protocol = url.protocol.replace("http", "ws");
    const escaped = this.token.replace(/[^\w-]/g, (sign) => `%${sign.charCodeAt().toString(16)}`);
    const socket = new WebSocket(url, this.token ? ["avq.v1", `bearer.${escaped}`] : []);
    await new Promise((settled) => (socket.onopen = socket.onclose = settled));
    if (socket.readyState === WebSocket.OPEN) return socket;
    await this.call("GetModel"); // A page cannot see why a handshake failed, but this will say.
    throw lostServer();
  }
}

/** Iterate over it with `for await`, for its events. Leaving the loop stops it. */
class Stream {
  #socket;
  #events;
  #chunks = [];
  #samples = 0;
  #stopped = false;

  /** Called after each chunk of audio is sent. */
  onaudio = () => {};

  constructor(socket, source, options) {
    this.#socket = socket;
    /** The AudioNode that it hears. */
    this.source = source;
    this.#events = new ReadableStream({ start: (queue) => this.#receive(queue) }).getReader();
    this.#send({ config: { sampleRate: this.#rate, options } });

    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    const capture = new AudioWorkletNode(source.context, PROCESSOR, mono);
    capture.port.onmessage = ({ data }) => this.#hear(data);
    source.connect(capture);
    source.onended = () => this.stop();
    source.mediaStream?.getTracks().forEach((track) => (track.onended = source.onended));
    source.start?.();
  }

  /** How much audio it has sent. Events are on this clock. */
  get seconds() {
    return this.#samples / this.#rate;
  }

  /** Start a new turn, with these options in place of all the earlier ones. */
  configure(options) {
    this.#send({ options });
  }

  /** Let go of the microphone. The last events still come. */
  stop() {
    if (this.#stopped) return;
    this.#send({ finish: {} });
    this.#stopped = true;
    release(this.source.context, this.source);
    setTimeout(() => this.#giveUp(), 1000 * FINISH_SECONDS);
  }

  /** A WAV file of about this stretch of the recent audio, and the time at which it starts. */
  clip(start, end) {
    const chunks = this.#chunks.filter(({ time }) => time > start - CHUNK_SECONDS && time < end);
    const audio = wav(chunks.map((chunk) => chunk.samples), this.#rate);
    return { audio, start: chunks[0]?.time ?? start };
  }

  async *[Symbol.asyncIterator]() {
    try {
      for (let next; !(next = await this.#events.read()).done; ) {
        if (next.value instanceof AvqError) throw next.value;
        yield next.value;
      }
    } finally {
      this.stop();
    }
  }

  get #rate() {
    return this.source.context.sampleRate;
  }

  #send(request) {
    if (!this.#stopped && this.#socket.readyState === WebSocket.OPEN) {
      this.#socket.send(request instanceof Int16Array ? request : JSON.stringify(request));
    }
  }

  #hear(samples) {
    if (this.#stopped) return;
    if (this.#socket.bufferedAmount > STALE_SECONDS * this.#rate * samples.BYTES_PER_ELEMENT) {
      return this.#giveUp();
    }
    this.#send(samples);
    this.#chunks.push({ time: this.seconds, samples });
    if (this.#chunks.length > KEPT_SECONDS / CHUNK_SECONDS) this.#chunks.shift();
    this.#samples += samples.length;
    this.onaudio();
  }

  #giveUp() {
    this.#socket.close();
    this.#socket.onclose?.({}); // Its own event would wait for the server.
  }

  #receive(queue) {
    const socket = this.#socket;
    socket.onmessage = ({ data }) => {
      const { event, error } = JSON.parse(data);
      queue.enqueue(event ?? new AvqError(error));
    };
    socket.onclose = ({ code }) => {
      socket.onmessage = socket.onclose = null;
      this.stop();
      if (code !== 1000) queue.enqueue(lostServer());
      queue.close();
    };
  }
}

/** A Blob's bytes as the API's JSON holds them. */
export function toBase64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",").at(-1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

function lostServer() {
  const message = "The server cannot be reached: check that it is running, and try again.";
  return new AvqError({ status: "UNAVAILABLE", message });
}

async function microphone(context) {
  const media = await navigator.mediaDevices.getUserMedia({ audio: RAW_AUDIO }).catch((error) => {
    const message = MICROPHONE_FAULTS[error.name] ?? `The microphone failed: ${error.message}`;
    throw new AvqError({ status: "MICROPHONE", message });
  });
  return context.createMediaStreamSource(media);
}

async function playback(context, recording) {
  const buffer = await context.decodeAudioData(recording);
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(context.destination);
  return source;
}

function release(context, source) {
  source?.mediaStream?.getTracks().forEach((track) => track.stop());
  context.close();
}

function wav(chunks, rate) {
  const size = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
  const longs = (...values) => new Uint32Array(values);
  const shorts = (...values) => new Uint16Array(values);
  const format = [longs(16), shorts(1, 1), longs(rate, 2 * rate), shorts(2, 16)];
  const header = ["RIFF", longs(36 + size), "WAVEfmt ", ...format, "data", longs(size)];
  return new Blob([...header, ...chunks], { type: "audio/wav" });
}

// The audio thread loads this same file, and runs only this part of it.
if (globalThis.AudioWorkletProcessor) {
  class Capture extends AudioWorkletProcessor {
    #chunk = new Int16Array(Math.round(CHUNK_SECONDS * sampleRate));
    #filled = 0;

    process([[samples = []]]) {
      for (const sample of samples) {
        this.#chunk[this.#filled++] = Math.round(32767 * Math.max(-1, Math.min(1, sample)));
        if (this.#filled === this.#chunk.length) {
          this.port.postMessage(this.#chunk);
          this.#filled = 0;
        }
      }
      return true;
    }
  }
  registerProcessor(PROCESSOR, Capture);
}
