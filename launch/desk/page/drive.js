// Keys, touch and gamepad. What is held is repeated, so that silence of any kind stops the robot.

import { $, make, redraw } from "./dom.js";

const ARROWS = { ArrowUp: "w", ArrowDown: "s", ArrowLeft: "a", ArrowRight: "d", Enter: "\n", Space: " " };
const REPEAT_MS = 40, DEAD_ZONE = 0.15;
const PAD_BUTTONS = { 0: "\n", 1: " ", 2: "r", 3: "y", 8: "h", 9: "t" };

export class Drive {
  constructor(hello, send, state) {
    Object.assign(this, { hello, send, state, held: new Set(), driving: false, pressed: [], centred: false });
    addEventListener("keydown", (event) => this.onKey(event, true));
    addEventListener("keyup", (event) => this.onKey(event, false));
    for (const name of ["blur", "pagehide", "contextmenu"]) addEventListener(name, () => this.release());
    document.addEventListener("visibilitychange", () => this.release());
    addEventListener("change", ({ target }) => target.blur());
    $("task").addEventListener("focus", () => this.release());
    $("stop").onpointerdown = $("stop").onclick = () => this.shortcut(" ");
    $("clear").onclick = () => this.shortcut("c");
    $("control").onclick = () => this.shortcut(this.handsBack() ? "h" : "t");
    $("mode").onclick = () => this.shortcut("m");
    $("mode").hidden = !hello.arm;
    setInterval(() => this.repeat(), REPEAT_MS);
  }

  shortcut(key) {
    if (" ch".includes(key)) this.release();
    this.send(this.hello.shortcuts[key]);
  }

  handsBack() {
    return this.state.source === "teleop" && ["you", ""].includes(this.state.holder);
  }

  onKey(event, down) {
    // By place on the keyboard, whatever its layout or Shift.
    const key = ARROWS[event.code] ?? event.code.replace(/^Key/, "").toLowerCase();
    if (!down) return this.hold(key, false);
    if (event.metaKey) return this.release(); // macOS sends no key-up while Command is down
    if (event.code === "Escape") return this.shortcut(" ");
    if (event.target === $("task")) return key === "\n" && (event.preventDefault(), $("task").blur());
    if (event.target.matches("select, input") && event.code.startsWith("Arrow")) return;
    const drives = this.hello.keys.some((pair) => [...pair].includes(key));
    if (event.ctrlKey || event.altKey || !(drives || key in this.hello.shortcuts)) return;
    event.preventDefault();
    if (!event.repeat) drives ? this.hold(key, true) : this.shortcut(key);
  }

  hold(key, down) {
    if (down === this.held.has(key)) return;
    down ? this.held.add(key) : this.held.delete(key);
    this.repeat();
  }

  release() {
    this.held.clear();
    this.centred = false;
    this.repeat();
  }

  repeat() {
    const sticks = this.readPad(), speed = Number($("speed").value);
    const axes = this.hello.keys.map(([up, down], i) => speed * (this.held.has(up) - this.held.has(down) || sticks[i] || 0));
    const driving = axes.some(Boolean);
    if (driving || this.driving) this.send({ do: "drive", axes, seen: this.state.t ?? 0 });
    this.driving = driving;
    for (const button of $("axes").querySelectorAll("button")) button.classList.toggle("on", this.held.has(button.textContent));
  }

  // A stick counts only once it has been seen at rest, so one that is stuck or leant on moves nothing.
  readPad() {
    const pad = [...(navigator.getGamepads?.() ?? [])].find((found) => found?.connected && found.mapping === "standard");
    $("pad").textContent = pad ? "gamepad connected" : "";
    if (!pad) return (this.centred = false), [];
    const before = this.pressed, focused = document.hasFocus() && !document.hidden;
    this.pressed = pad.buttons.map((button) => button.pressed);
    for (const [number, key] of Object.entries(PAD_BUTTONS))
      if (this.pressed[number] && !before[number] && (focused || key === " ")) this.shortcut(key);
    const stick = (i) => -Math.sign(pad.axes[i]) * Math.max(0, Math.min(1, Math.abs(pad.axes[i])) - DEAD_ZONE) / (1 - DEAD_ZONE);
    const pair = (up, down) => pad.buttons[up].value - pad.buttons[down].value;
    const triggers = Math.abs(pair(6, 7)) > DEAD_ZONE ? pair(6, 7) : 0;
    const axes = [stick(1), stick(0), stick(this.hello.arm ? 3 : 2), pair(12, 13), pair(4, 5), triggers];
    this.centred = focused && (this.centred || !axes.some(Boolean));
    return this.centred ? axes : [];
  }

  show({ source, labels, mode }) {
    $("clear").hidden = !source.startsWith("latched");
    $("control").textContent = this.handsBack() ? (this.hello.policy ? "Hand back" : "Let go") : "Take control";
    $("mode").textContent = `Moves its ${mode} (M)`;
    redraw($("axes"), labels, () =>
      (labels ?? []).map((label, i) => make("div", {}, ...[...this.hello.keys[i]].map((key) => this.button(key)), make("span", {}, label))),
    );
  }

  button(key) {
    const lift = () => this.hold(key, false);
    return make("button", { onpointerdown: () => this.hold(key, true), onpointerup: lift, onpointerleave: lift, onpointercancel: lift, oncontextmenu: (event) => (event.preventDefault(), event.stopPropagation()) }, key);
  }
}
