// A finished run's place in time.

import { $, offer } from "./dom.js";

export class Timeline {
  constructor(hello) {
    Object.assign(this, { hello, playing: false, last: 0 });
    offer($("run"), hello.runs.map((run) => run.name), hello.runs.map((_, i) => i));
    $("run").hidden = hello.runs.length < 2;
    $("run").onchange = () => this.seek(Number($("run").value), 0);
    $("play").onclick = () => this.play(!this.playing);
    $("time").oninput = () => (this.t = Number($("time").value));
    const [first] = hello.episodes;
    first ? this.seek(first.run, first.start) : this.seek(0, hello.runs[0].seconds);
  }

  seek(run, t) {
    $("run").value = run;
    $("time").max = this.hello.runs[run].seconds;
    $("time").value = this.t = t;
    this.hello.room = this.hello.runs[run].room;
  }

  play(playing) {
    if (playing && this.t >= Number($("time").max) - 0.05) this.t = 0;
    Object.assign(this, { playing, last: performance.now() });
    $("play").textContent = playing ? "Pause" : "Play";
  }

  wants() {
    if (this.playing) {
      const now = performance.now(), end = Number($("time").max);
      $("time").value = this.t = Math.min(end, this.t + Math.min(1, (now - this.last) / 1000));
      this.last = now;
      if (this.t >= end) this.play(false);
    }
    return { run: Number($("run").value), t: this.t };
  }

  show() {}
}
