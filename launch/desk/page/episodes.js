// The list of episodes, and the buttons that record them.

import { $, clock, make, redraw } from "./dom.js";

export class Episodes {
  constructor(hello, send, steering) {
    Object.assign(this, { hello, send, steering });
    $("episodes-card").hidden = !hello.live && !hello.episodes.length;
    $("record").onclick = () => steering.shortcut("\n");
    for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => steering.shortcut(button.dataset.key);
    $("task").oninput = () => send({ do: "task", text: $("task").value.toWellFormed?.() ?? $("task").value });
  }

  show(state, news) {
    const { tally, episodes = [], episode, task, t } = this.hello.live ? state : this.hello;
    if (tally) $("tally").textContent = `${tally.saved} saved · ${tally.successes} successful · ${tally.discarded} discarded`;
    if (this.hello.live) {
      const open = episode?.state === "open";
      $("record").classList.toggle("on", open);
      $("record").firstChild.textContent = open ? `Stop · ${clock(Math.max(0, t - episode.start))} ` : "Start ";
      if ("task" in news && document.activeElement !== $("task")) $("task").value = task;
    }
    redraw($("episodes"), episodes, () => (this.hello.live ? episodes.toReversed() : episodes).map((each) => this.row(each)));
  }

  row({ number, state, start, end, task, outcome, discarded, run }) {
    const live = this.hello.live, cut = !live && state !== "saved";
    const words = [cut ? "cut short" : { open: "recording" }[state] ?? state, discarded ? "discarded" : outcome];
    const button = live
      ? make("button", { onclick: () => this.send({ do: "record", what: discarded ? "keep" : "discard", number }) }, discarded ? "Keep" : "Discard")
      : make("button", { onclick: () => (this.steering.seek(run, start), this.steering.play(true)) }, "Play");
    return make(
      "li",
      { className: discarded ? "discarded" : outcome || state },
      make("span", {}, `#${number}`),
      make("span", {}, live && state === "open" ? "" : `${(end - start).toFixed(1)} s`),
      make("span", { className: "task", title: task }, task),
      make("span", { className: "state" }, words.filter(Boolean).join(" · ")),
      button,
    );
  }
}
