// The robot's mind: a question's answer in its band, alarms, and what it is curious about.

import { $, COLOURS, clock, make, offer, redraw } from "./dom.js";
import { plot } from "./plots.js";

export class Knowledge {
  wants() {
    return { question: $("asked").value };
  }

  show({ alarms, curiosity, question }, news) {
    $("alarm-card").hidden = !alarms.length;
    redraw($("alarms"), alarms, () => alarms.map(({ name, t, on }) =>
      make("span", { className: on ? "pill latched" : "pill" }, `${name}, ${on ? "since" : "at"} ${clock(t)}`)));
    if ("question" in news) this.showQuestion(question);
    $("curious-card").hidden = !curiosity;
    if (curiosity) redraw($("curious"), curiosity, () => curiosity.behaviours.flatMap(([name, chance, reward]) => [
      make("span", { className: name === curiosity.chosen ? "chosen" : "" }, name),
      make("meter", { value: chance }),
      make("span", {}, `${Math.round(100 * chance)}%`),
      make("span", {}, `reward ${Number(reward?.toPrecision(2) ?? 0)}`),
    ]));
  }

  showQuestion(question) {
    $("question-card").hidden = !question;
    if (!question) return;
    offer($("asked"), question.names);
    const [t, answers, lows, highs, outcomes] = question.series, short = (row) => Number(row.at(-1)?.toPrecision(3));
    const banded = lows.at(-1) != null, edge = { stroke: "#58a6ff55", width: 1 };
    $("answer").textContent = `now ${short(answers)}${banded ? `, likely ${short(lows)} to ${short(highs)}` : ""}`;
    const lines = [{ label: "the answer", stroke: COLOURS[0] }, { label: "what came of following its policy", stroke: COLOURS[1] }];
    const edges = banded ? [{ label: "low", ...edge }, { label: "high", ...edge }] : [];
    const bands = banded ? [{ series: [4, 3], fill: "#58a6ff22" }] : [];
    plot($("question"), 170, [...lines, ...edges], [t, answers, outcomes, ...(banded ? [lows, highs] : [])], { bands });
  }
}
