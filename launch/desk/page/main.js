// The conversation with the server: draw what it sent, and only then ask for more.

import { Cameras } from "./cameras.js";
import { $, clock, make, notice, redraw } from "./dom.js";
import { Drive } from "./drive.js";
import { Episodes } from "./episodes.js";
import { Knowledge } from "./knowledge.js";
import { Plots } from "./plots.js";
import { Room } from "./room.js";
import { Timeline } from "./timeline.js";

const socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws")));
socket.binaryType = "arraybuffer";
const send = (order) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(order));
const state = {};
let panels, hello, cameras, drawing = [], heard = 0;

socket.onmessage = async ({ data }) => {
  heard = performance.now();
  if (typeof data !== "string") return drawing.push(cameras.take(data));
  const news = JSON.parse(data);
  if (news.hello) begin(news.hello);
  else {
    if (news.refusal) notice(news.refusal);
    Object.assign(state, news);
    if ("t" in news) for (const panel of [{ show: showHeader }, ...panels]) panel.show(state, news);
    await Promise.all(drawing.splice(0));
  }
  // A hidden tab gets no frames to draw in, so it asks for nothing.
  requestAnimationFrame(() => send(Object.assign({ do: "show" }, ...panels.map((panel) => panel.wants?.()))));
};

socket.onclose = () => {
  document.body.classList.add("is-gone");
  Object.assign($("source"), { textContent: "disconnected", className: "pill paused" });
  notice("The run has ended, or the link to it is lost. This page can no longer stop the robot.", true);
};

setInterval(() => {
  const silent = hello?.live && socket.readyState === WebSocket.OPEN && performance.now() - heard > 1500;
  if (silent && !document.hidden) notice("Nothing is arriving from the run.");
}, 500);

function begin(greeting) {
  hello = greeting;
  document.body.classList.add(hello.live ? "is-live" : "is-finished");
  document.title = `${hello.title} · Critter`;
  $("title").textContent = hello.title;
  $("about").textContent = `${hello.robot} · ${hello.origin}`;
  const steering = hello.live ? new Drive(hello, send, state) : new Timeline(hello);
  cameras = new Cameras(hello, send);
  panels = [steering, cameras, new Room(hello), new Plots(hello), new Knowledge(), new Episodes(hello, send, steering), { show: showHealth }];
}

function showHeader({ t, source, holder }) {
  const [kind, ...reason] = source.split(": ");
  const person = { you: "You have control", terminal: "The terminal has control", "another browser": "Another browser has control" };
  const words = {
    policy: "The policy has control",
    reflex: "A reflex has control",
    teleop: person[holder] ?? (hello.live ? "Held for a person" : "A person has control"),
    stopped: "Standing still",
    latched: `STOPPED: ${reason.join(": ")}`,
    paused: `Paused: ${reason.join(": ")}`,
  };
  $("clock").textContent = clock(t);
  Object.assign($("source"), { textContent: words[kind] ?? source, className: `pill ${kind}` });
}

function showHealth({ t, health, rates, free }, news) {
  if (!news.health) return;
  const figures = Object.entries(rates).map(([name, rate]) => `${name} ${rate.toFixed(0)} Hz`);
  $("rates").textContent = [...figures, ...(free == null ? [] : [`${(free / 1e9).toFixed(1)} GB free`])].join(" · ");
  const tiles = Object.entries(health).map(([name, loop]) => {
    const silent = t - loop.t > 3, unwell = loop.lost > 0 || loop.late > 0.05 * loop.steps;
    const words = silent ? "silent" : `${loop.mean_ms.toFixed(1)} ms · ${loop.late} late · ${loop.lost} lost`;
    return [name, words, silent ? "silent" : unwell ? "unwell" : ""];
  });
  redraw($("health"), tiles, () => tiles.map(([name, words, className]) => make("div", { className }, make("b", {}, name), words)));
}
