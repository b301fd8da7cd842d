// The scrolling picture: band powers, with words above them and phonemes below.

const BANDS = 48;
const [LOWEST_HERTZ, HIGHEST_HERTZ] = [80, 7600];
const [FLOOR_DB, CEILING_DB] = [-100, -35];
const PIXELS_PER_SECOND = 150;
const KEPT_SECONDS = 30;
const LAG_SECONDS = 0.04; // From the start of what a column shows to the time that it is read.
const LANE = 30; // The height of a row of labels.
const COLOURS = [[16, 14, 36], [52, 34, 128], [140, 58, 190], [245, 110, 120], [255, 226, 150]];
const SILENCE = "sil";

const mel = (hertz) => Math.log1p(hertz / 700);

export class Scope {
  #canvas;
  #columns = [];
  #phonemes = [];
  #marks = [];
  #frame = 0;

  constructor(canvas) {
    this.#canvas = canvas;
    new ResizeObserver(() => this.#redraw()).observe(canvas);
  }

  follow(stream) {
    [this.#columns, this.#phonemes, this.#marks] = [[], [], []];
    const { context } = stream.source;
    const analyser = new AnalyserNode(context, { fftSize: 1024, smoothingTimeConstant: 0 });
    const spectrum = new Float32Array(analyser.frequencyBinCount);
    const edges = bandEdges(context.sampleRate / analyser.fftSize);
    stream.source.connect(analyser);
    stream.onaudio = () => {
      analyser.getFloatFrequencyData(spectrum);
      const levels = edges.map(([low, high]) => Math.max(...spectrum.subarray(low, high + 1)));
      this.#columns.push({ end: stream.seconds, pixels: levels.reverse().flatMap(colour) });
      for (const list of [this.#columns, this.#phonemes, this.#marks]) {
        while (list[0]?.end < stream.seconds - KEPT_SECONDS) list.shift();
      }
      this.#redraw();
    };
  }

  addPhonemes({ start = 0, frameSeconds, phonemes }) {
    phonemes.forEach((label, index) => {
      const [time, last] = [start + index * frameSeconds, this.#phonemes.at(-1)];
      if (last?.label === label) last.end = time + frameSeconds;
      else this.#phonemes.push({ label, start: time, end: time + frameSeconds });
    });
    this.#redraw();
  }

  mark(label, start, end, missed = false) {
    this.#marks.push({ label, start, end, missed });
    this.#redraw();
  }

  /** The runs of speech sounds that overlap this stretch. */
  phonemes(start, end) {
    const overlaps = (run) => run.end > start && run.start < end;
    return this.#phonemes.filter((run) => overlaps(run) && run.label.toLowerCase() !== SILENCE);
  }

  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.#canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const now = this.#columns.at(-1)?.end ?? 0;
    const since = now - width / PIXELS_PER_SECOND;
    const x = (time) => (time - since) * PIXELS_PER_SECOND;

    const columns = this.#columns.filter((column) => column.end > since);
    if (columns.length > 1) {
      const [left, right] = [x(columns[0].end - LAG_SECONDS), x(now)];
      pen.drawImage(picture(columns), left, LANE, right - left, height - 2 * LANE);
    }
    pen.fillStyle = "#ffffff14";
    for (let line = 0; line <= 4; line++) pen.fillRect(0, LANE + (line * (height - 2 * LANE)) / 4, width, 1);

    pen.textAlign = "center";
    pen.font = "600 13px system-ui, sans-serif";
    for (const { label, start, end, missed } of this.#marks) {
      pen.fillStyle = missed ? "#ffa270" : "#4fdcb0";
      pen.fillRect(x(start), LANE - 5, x(end) - x(start), 3);
      pen.fillText(label, x((start + end) / 2), LANE - 12);
    }
    pen.font = "11px ui-monospace, monospace";
    pen.fillStyle = "#c4c1e0";
    let free = 0; // A label that would run into the one before it is left out.
    for (const { label, start, end } of this.phonemes(since, now)) {
      const [middle, half] = [x((start + end) / 2), pen.measureText(label).width / 2 + 1];
      if (middle - half < free) continue;
      pen.fillText(label, middle, height - 11);
      free = middle + half;
    }
  }
}

/** The first and last bin of each band, evenly spaced in mel. */
function bandEdges(hertzPerBin) {
  const [low, high] = [mel(LOWEST_HERTZ), mel(HIGHEST_HERTZ)];
  const bin = (edge) => Math.round((700 * Math.expm1(low + ((high - low) * edge) / BANDS)) / hertzPerBin);
  return Array.from({ length: BANDS }, (_, band) => [bin(band), bin(band + 1)]);
}

function colour(decibels) {
  const level = Math.min(Math.max((decibels - FLOOR_DB) / (CEILING_DB - FLOOR_DB), 0), 0.999);
  const place = level * (COLOURS.length - 1);
  const [from, to] = COLOURS.slice(Math.floor(place));
  return [...from.map((value, channel) => value + (to[channel] - value) * (place % 1)), 255];
}

function picture(columns) {
  const image = new ImageData(columns.length, BANDS);
  columns.forEach(({ pixels }, column) => {
    pixels.forEach((value, index) => {
      image.data[4 * ((index >> 2) * columns.length + column) + (index & 3)] = value;
    });
  });
  const canvas = new OffscreenCanvas(columns.length, BANDS);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
