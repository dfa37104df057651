// Each camera's newest picture; on the first, the goal and the chosen pushes; and what the planner imagines.

import { $, COLOURS, make } from "./dom.js";

const STALE_SECONDS = 1.5, IMAGINED_MS = 600;

export class Cameras {
  constructor(hello, send) {
    Object.assign(this, { hello, send, figures: new Map(), picked: null });
    $("camera-card").hidden = !hello.cameras.length;
    for (const name of hello.cameras) {
      const figure = make("figure", {}, make("canvas", { width: 640, height: 480 }), make("figcaption", {}, name));
      figure.dataset.name = name;
      $("cameras").append(figure);
    }
    for (const figure of document.querySelectorAll("figure")) this.figures.set(figure.dataset.name, figure);
    this.main = this.figures.get(hello.cameras[0])?.firstChild;
    this.main?.after((this.overlay = make("canvas", { id: "overlay" })));
    if (hello.plans) {
      $("goals").hidden = false;
      this.overlay.className = "aimable";
      this.overlay.onclick = (event) => this.pick(event);
      $("capture").onclick = () => send({ do: "capture" });
      $("go").onclick = () => send({ do: "capture", go: true });
    }
    setInterval(() => this.animate(), IMAGINED_MS);
  }

  async take(message) {
    const bytes = new Uint8Array(message), cut = bytes.indexOf(10);
    const [name, t] = JSON.parse(new TextDecoder().decode(bytes.subarray(0, cut)));
    const figure = this.figures.get(name);
    if (!figure) return;
    const canvas = figure.firstChild, thought = !this.hello.cameras.includes(name);
    const image = await createImageBitmap(new Blob([bytes.subarray(cut + 1)])).catch(() => null);
    figure.hidden = thought && !image;
    if (name === "goal") $("go").disabled = !image;
    if (name === "imagined") Object.assign(this, { imagined: image, step: -1 }).animate();
    else if (image) {
      if (canvas.width !== image.width || canvas.height !== image.height) Object.assign(canvas, { width: image.width, height: image.height });
      canvas.getContext("2d").drawImage(image, 0, 0);
      image.close();
    } else canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
    figure.dataset.t = t;
  }

  // Its pictures come one below another, one for each push.
  animate() {
    if (!this.imagined || !this.pushes) return;
    const { width } = this.imagined, height = this.imagined.height / this.pushes;
    const canvas = Object.assign(this.figures.get("imagined").firstChild, { width, height });
    this.step = (this.step + 1) % this.pushes;
    canvas.getContext("2d").drawImage(this.imagined, 0, -this.step * height);
    canvas.nextSibling.textContent = `Imagined: after push ${this.step + 1} of ${this.pushes}`;
  }

  pick({ offsetX, offsetY }) {
    const scale = this.main.width / this.overlay.clientWidth;
    const pixel = [offsetX, offsetY].map((at) => Math.max(0, at * scale - 0.5));
    if (this.picked) this.send({ do: "point", pixels: [...this.picked, ...pixel] });
    this.picked = this.picked ? null : pixel;
    $("goal-hint").textContent = this.picked ? "Now click where it should go. Or:" : "Click an object, then where it should go. Or:";
  }

  show({ t, marks, status }) {
    $("status").textContent = status ?? "";
    for (const name of this.hello.live ? this.hello.cameras : []) {
      const figure = this.figures.get(name), stale = !(t - Number(figure.dataset.t) < STALE_SECONDS);
      figure.className = stale ? "stale" : "";
      figure.lastChild.textContent = stale ? `${name}: no fresh picture` : name;
    }
    if (!this.overlay) return;
    this.pushes = marks.pushes.length;
    const zoom = Math.max(1, Math.floor(640 / this.main.width)), fine = (rows) => rows.map((row) => row.map((at) => zoom * at));
    const pen = Object.assign(this.overlay, { width: zoom * this.main.width, height: zoom * this.main.height }).getContext("2d");
    Object.assign(pen, { lineCap: "round", lineJoin: "round", shadowColor: "#000", shadowBlur: 4 });
    for (const [x, y, toX, toY] of fine(marks.goal)) ring(pen, x, y, COLOURS[3], 5), ring(pen, toX, toY, COLOURS[1], 11);
    fine(marks.pushes).forEach((push, i) => arrow(pen, ...push, i ? "#ffffff88" : COLOURS[2], i ? 2 : 4));
    if (this.picked) ring(pen, ...fine([this.picked])[0], COLOURS[0], 7);
  }
}

function ring(pen, x, y, strokeStyle, radius) {
  Object.assign(pen, { strokeStyle, lineWidth: 3 }).beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.stroke();
}

function arrow(pen, x, y, toX, toY, strokeStyle, lineWidth) {
  const way = Math.atan2(toY - y, toX - x);
  Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
  for (const [fromX, fromY] of [[x, y], ...[-0.5, 0.5].map((turn) => [toX - 12 * Math.cos(way + turn), toY - 12 * Math.sin(way + turn)])]) {
    pen.moveTo(fromX, fromY);
    pen.lineTo(toX, toY);
  }
  pen.stroke();
}
