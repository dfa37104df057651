// A rover from above, with its trail and its sensors' rays. Without a known room, the view follows its odometry.

import { $, COLOURS } from "./dom.js";

const FOLLOWED_METRES = 2.2, REMEMBERED_HITS = 1500;

export class Room {
  constructor(hello) {
    Object.assign(this, { hello, hits: [], t: 0 });
    $("room-card").hidden = !hello.radius;
    $("room-note").textContent = hello.room ? "true state, which no learner sees" : "by its own odometry and sensors";
  }

  show({ t, pose: [x, y, yaw], values, trail = [] }) {
    const { room, radius, channels } = this.hello, canvas = $("room");
    if (!radius) return;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    const pen = Object.assign(canvas, { width, height }).getContext("2d");
    const corners = room?.walls ?? [-1, 1].map((side) => [x + side * FOLLOWED_METRES, y + side * FOLLOWED_METRES]);
    const [[left, right], [bottom, top]] = [0, 1].map((axis) => [Math.min, Math.max].map((most) => most(...corners.map((corner) => corner[axis]))));
    const scale = 0.95 * Math.min(width / (right - left), height / (top - bottom)), pixel = devicePixelRatio / scale;
    pen.setTransform(scale, 0, 0, -scale, width / 2 - (scale * (left + right)) / 2, height / 2 + (scale * (bottom + top)) / 2);
    Object.assign(pen, { lineJoin: "round", lineCap: "round" });

    const path = (points, strokeStyle, pixels, fillStyle) => {
      Object.assign(pen, { strokeStyle, fillStyle, lineWidth: pixels * pixel }).beginPath();
      for (const point of points) pen.lineTo(...point);
      if (fillStyle) pen.closePath(), pen.fill();
      pen.stroke();
    };
    const disc = ([atX, atY], metres, fillStyle) => {
      Object.assign(pen, { fillStyle }).beginPath();
      pen.arc(atX, atY, metres, 0, 2 * Math.PI);
      pen.fill();
    };
    const out = (bearing, metres) => [x + metres * Math.cos(yaw + bearing), y + metres * Math.sin(yaw + bearing)];

    if (room) {
      path(room.walls, "#6b7c93", 3, "#0d1117");
      for (const outline of room.obstacles) path(outline, "#6b7c93", 2, "#273140");
      for (const outline of room.cliffs ?? []) path(outline, "#ff4d57", 2, "#ff4d5722");
      const glow = pen.createRadialGradient(...room.lamp, 0, ...room.lamp, 0.35);
      glow.addColorStop(0, "#ffd98aaa"), glow.addColorStop(1, "#ffd98a00");
      disc(room.lamp, 0.35, glow);
      (room.sources ?? []).forEach((source, i) => {
        disc(source, 0.14, "#b392f066");
        pen.save(), pen.translate(...source), pen.scale(pixel, -pixel);
        Object.assign(pen, { fillStyle: "#e8edf4", font: "13px system-ui", textAlign: "center", textBaseline: "middle" }).fillText(i, 0, 0);
        pen.restore();
      });
    }
    for (let from = 0; from < trail.length - 1; from += 20) {
      pen.globalAlpha = Math.min(1, 0.15 + (from + 20) / trail.length);
      path([...trail.slice(from, from + 21), ...(from + 21 >= trail.length ? [[x, y]] : [])], COLOURS[1], 2);
    }
    pen.globalAlpha = 1;
    if (t < this.t || t > this.t + 3) this.hits = [];
    for (const hit of room ? [] : this.hits) disc(hit, 1.5 * pixel, "#6b7c93");

    disc([x, y], radius, "#e8edf4");
    path([[x, y], out(0, radius)], "#0d1117", 3);
    channels.forEach((channel, i) => {
      const { kind, bearing, offset } = channel, value = values[i];
      if (value == null || bearing == null) return;
      if (["bump", "cliff"].includes(kind) && value > 0.5) disc(out(bearing, offset), 5 * pixel, "#ff4d57");
      if (!["range", "brightness"].includes(kind)) return;
      const [metres, sees] = distance(channel, value), end = out(bearing, offset + metres);
      path([out(bearing, radius), out(bearing, Math.max(radius, offset + metres))], sees ? COLOURS[0] : "#58a6ff30", sees ? 2 : 1);
      if (sees) disc(end, 3.5 * pixel, COLOURS[2]);
      if (sees && t > this.t) this.hits.push(end);
    });
    Object.assign(this, { t, hits: this.hits.slice(-REMEMBERED_HITS) });
  }
}

// Metres, by the sensor's own curve, and whether that is within its reach.
function distance({ curve, low, high }, value) {
  const points = curve.length ? curve.toSorted((a, b) => a[0] - b[0]) : [[low, low], [high, high]];
  const next = Math.max(1, points.findLastIndex(([reading], i) => reading <= value && i < points.length - 1) + 1);
  const [[a, atA], [b, atB]] = points.slice(next - 1, next + 1);
  const metres = atA + (atB - atA) * Math.max(0, Math.min(1, (value - a) / (b - a)));
  return [metres, metres < Math.max(...points.map((point) => point[1])) - 1e-6];
}
