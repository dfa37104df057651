// The three plots: chosen senses, a prediction over what came true, and a learning curve.

import { $, COLOURS, make, offer, redraw } from "./dom.js";

const AXIS = { stroke: "#93a1b5", grid: { stroke: "#27314088", width: 1 }, ticks: { show: false }, font: "11px system-ui" };

// It is built again only when its lines change.
export function plot(element, height, series, data, { scales = {}, bands = [], legend = true, y = true } = {}) {
  const key = JSON.stringify(series), width = element.clientWidth;
  if (element.key !== key) {
    element.chart?.destroy();
    const axes = [{ ...AXIS, size: 26, values: (_, ticks) => ticks.map((t) => `${t} s`) }, { ...AXIS, size: 48, show: y }];
    const lines = series.map((line) => ({ width: 2, points: { show: false }, ...line }));
    const options = { width, height, axes, bands, series: [{}, ...lines], scales: { x: { time: false }, ...scales }, cursor: { show: false }, legend: { show: legend } };
    Object.assign(element, { key, chart: new uPlot(options, data, element) });
  }
  if (element.chart.width !== width) element.chart.setSize({ width, height });
  element.chart.setData(data);
}

export class Plots {
  constructor({ channels, actions, arm }) {
    this.units = Object.fromEntries(channels.map(({ name, unit }) => [name, unit]));
    const names = [...channels.map(({ name }) => name), ...actions.map((name) => `action.${name}`)];
    const ranges = channels.filter(({ kind }) => ["range", "brightness"].includes(kind)).map(({ name }) => name);
    this.chosen = arm || ranges.length < 3 ? names.slice(0, arm ? 6 : 3) : [ranges[0], ranges.at(-3), ranges.at(-1)];
    offer($("channel"), ["add a channel", ...names], ["", ...names]);
    $("channel").onchange = () => {
      this.chosen = [...new Set([...this.chosen, $("channel").value])].slice(-COLOURS.length);
      $("channel").value = "";
    };
  }

  wants() {
    return { channels: this.chosen, prediction: $("predicted").value, gamma: Number($("scale").value || 1) };
  }

  show({ senses, prediction, curves }, news) {
    this.showSenses(senses);
    if ("prediction" in news) this.showPrediction(prediction);
    if ("curves" in news) this.showCurve(curves);
  }

  // Channels of one unit share a scale. With several units there is no one axis, and the chips give the values.
  showSenses({ names, series }) {
    const units = names.map((name) => this.units[name] ?? name), shared = new Set(units).size === 1;
    const lines = names.map((label, i) => ({ label, stroke: COLOURS[i], scale: shared ? "y" : `y ${units[i]}` }));
    plot($("senses"), 150, lines, series, { legend: false, y: shared });
    redraw($("chosen"), names, () => names.map((name, i) => {
      const chip = make("button", { title: "Remove", onclick: () => (this.chosen = this.chosen.filter((other) => other !== name)) });
      chip.style.color = COLOURS[i];
      return chip;
    }));
    names.forEach((name, i) => {
      const value = series[i + 1].at(-1);
      $("chosen").children[i].textContent = `${name} ${value == null ? "–" : Number(value.toPrecision(3))} ${this.units[name] ?? ""} ×`;
    });
  }

  showPrediction(prediction) {
    $("prediction-card").hidden = !prediction;
    if (!prediction) return;
    const first = !$("scale").value;
    offer($("predicted"), prediction.names);
    offer($("scale"), prediction.scales, prediction.scales.map((_, i) => i));
    if (first) $("scale").value = Math.min(1, prediction.scales.length - 1);
    const lines = [
      { label: prediction.name, stroke: "#4b5a70", width: 1 },
      { label: "the return that came true", stroke: COLOURS[1] },
      { label: "predicted beforehand", stroke: COLOURS[2] },
    ];
    plot($("prediction"), 170, lines, prediction.series);
  }

  showCurve(curves) {
    const rank = (name) => [/^reward/, /within/, /goal/, /^error 0\.5/, /^error/, /./].findIndex((pattern) => pattern.test(name));
    const names = Object.keys(curves).filter((name) => curves[name][0]?.length > 1).sort((a, b) => rank(a) - rank(b));
    $("curve-card").hidden = !names.length;
    offer($("curves"), names);
    const label = $("curves").value;
    if (label) plot($("curve"), 120, [{ label, stroke: COLOURS[4], fill: "#b392f018" }], curves[label], { legend: false });
  }
}
