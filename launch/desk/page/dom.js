// The few helpers that every panel uses. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);
export const COLOURS = ["#58a6ff", "#3ddc97", "#ffb454", "#ff7eb6", "#b392f0", "#56d4dd", "#f0e06a", "#ff8a65"];

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Rebuild only when `data` has changed, so that an open menu or a half-made click survives.
export function redraw(element, data, build) {
  const key = JSON.stringify(data);
  if (element.drawn !== key) element.replaceChildren(...build());
  element.drawn = key;
}

export function offer(select, labels, values = labels) {
  const chosen = select.value;
  redraw(select, labels, () => labels.map((label, i) => make("option", { value: values[i] }, label)));
  if (values.map(String).includes(chosen)) select.value = chosen;
}

export function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${(Math.floor((seconds % 60) * 10) / 10).toFixed(1).padStart(4, "0")}`;
}

let fading;
export function notice(text, lasting = false) {
  clearTimeout(fading);
  Object.assign($("notice"), { textContent: text, hidden: !text });
  if (!lasting) fading = setTimeout(() => ($("notice").hidden = true), 3000);
}
