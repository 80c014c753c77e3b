// The canvas: zoom, pan, and the gestures that draw, move and resize boxes.

import { area } from "./edits.js";
import { framing, onScreen, outline, paintBoxes, paintPhoto, spotlight } from "./paint.js";

const MARGIN = 20; // around the photo, so that a drag can start beyond its edge
const REACH = 7; // screen pixels from which an edge is grabbed
const DRAG = 4; // a shorter drag is a click
const MAX_SCALE = 40;
const CURSORS = { 0: "ew", 2: "ew", 1: "ns", 3: "ns", "0,1": "nwse", "2,3": "nwse", "2,1": "nesw", "0,3": "nesw" };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sorted = ([x1, y1, x2, y2]) => [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];

/** `host` gives `colourOf(tag)` and `tag`, the class to draw, and is told of `swap(removed, added)` and `zoomed(scale)`. */
export class Editor {
  photo = null;
  boxes = [];
  selected = null;
  #pointer = null;
  #drag = null;

  constructor(canvas, host) {
    Object.assign(this, { canvas, host });
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = () => this.#release();
    canvas.onpointercancel = () => this.cancel();
    canvas.onpointerleave = () => ((this.#pointer = null), this.paint());
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1); // ctrlKey: a pinch
      this.zoom(Math.exp(-clamp(pixels, -200, 200) / 400), [event.offsetX, event.offsetY]);
    }, { passive: false });
    new ResizeObserver(() => this.fit()).observe(canvas);
  }

  /** `focus` is a box to point out. If `locked`, nothing can be drawn. */
  show(photo, image, { focus = null, locked = false } = {}) {
    Object.assign(this, { photo, image, focus, locked, boxes: [], selected: null });
    this.#drag = null;
    this.fit();
    if (focus && locked) this.#closeIn(focus[1]);
  }

  setBoxes(boxes) {
    this.boxes = boxes;
    if (!boxes.includes(this.selected)) this.selected = null;
    this.paint();
  }

  /** The box that a key acts on. */
  get active() {
    return this.selected ?? (this.#drag ? null : this.#boxAtPointer());
  }

  cancel() {
    this.#drag = this.selected = null;
    this.paint();
  }

  fit() {
    if (this.photo) this.view = this.whole = framing(this.canvas, [0, 0, this.photo.width, this.photo.height], MARGIN);
    this.paint();
  }

  zoom(factor, [x, y] = this.#pointer ?? [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]) {
    if (!this.photo) return;
    const scale = Math.min(this.view.scale * factor, MAX_SCALE), grown = scale / this.view.scale;
    if (scale <= this.whole.scale) return this.fit();
    this.view = { scale, x: x - (x - this.view.x) * grown, y: y - (y - this.view.y) * grown };
    this.host.zoomed(scale);
    this.paint();
  }

  /** Enlarge a box that is too small to judge. */
  #closeIn([x1, y1, x2, y2]) {
    const around = 3 * Math.max(x2 - x1, y2 - y1, 16);
    const view = framing(this.canvas, [x1 - around, y1 - around, x2 + around, y2 + around], 0);
    if (view.scale > 1.5 * this.whole.scale) this.view = view;
    this.host.zoomed(this.view.scale);
    this.paint();
  }

  #inPhoto([x, y]) {
    return [(x - this.view.x) / this.view.scale, (y - this.view.y) / this.view.scale];
  }

  #near(box, reach) {
    const [x, y] = this.#pointer, [x1, y1, x2, y2] = onScreen(this.view, box[1]);
    return x >= x1 - reach && x <= x2 + reach && y >= y1 - reach && y <= y2 + reach;
  }

  #boxAtPointer() {
    const under = this.#pointer ? this.boxes.filter((box) => this.#near(box, 3)) : [];
    return under.sort((a, b) => area(a[1]) - area(b[1]))[0] ?? null;
  }

  /** Which of the selected box's four numbers a drag from here would change. */
  #grip() {
    if (!this.selected || !this.#pointer || !this.#near(this.selected, REACH)) return null;
    const corners = onScreen(this.view, this.selected[1]);
    const sides = this.#pointer.flatMap((at, axis) => {
      const inward = Math.min(REACH, (corners[axis + 2] - corners[axis]) / 4); // a small box keeps a middle
      return at < corners[axis] + inward ? [axis] : at > corners[axis + 2] - inward ? [axis + 2] : [];
    });
    return sides.length ? sides : [0, 1, 2, 3];
  }

  #press(event) {
    if (!this.photo) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointer = [event.offsetX, event.offsetY];
    const pans = event.button > 0 || this.panning || this.locked, sides = pans || event.shiftKey ? null : this.#grip();
    this.#drag = { pans, sides, box: sides && this.selected, start: this.#pointer, from: this.#inPhoto(this.#pointer) };
  }

  #move(event) {
    const drag = this.#drag, [x, y] = (this.#pointer = [event.offsetX, event.offsetY]);
    if (drag?.pans) {
      this.view = { ...this.view, x: x - drag.from[0] * this.view.scale, y: y - drag.from[1] * this.view.scale };
    } else if (drag && (drag.corners || Math.hypot(x - drag.start[0], y - drag.start[1]) >= DRAG)) {
      const to = this.#inPhoto(this.#pointer), size = [this.photo.width, this.photo.height], old = drag.box?.[1];
      let shift = to.map((value, axis) => value - drag.from[axis]);
      if (drag.sides?.length === 4) shift = shift.map((by, axis) => clamp(by, -old[axis], size[axis] - old[axis + 2]));
      const corners = old?.map((value, i) => value + (drag.sides.includes(i) ? shift[i % 2] : 0)) ?? [...drag.from, ...to];
      drag.corners = sorted(corners).map((value, i) => Math.round(100 * clamp(value, 0, size[i % 2])) / 100);
    }
    this.paint();
  }

  #release() {
    const drag = this.#drag;
    this.#drag = null;
    if (drag?.corners) {
      const [x1, y1, x2, y2] = drag.corners, thin = Math.min(x2 - x1, y2 - y1) < Math.max(1, 2 / this.view.scale);
      if (!thin && drag.box) this.replace(drag.box, drag.box[0], drag.corners);
      else if (!thin) {
        this.selected = null; // so that a number chooses the next box's class, and leaves this one's
        this.host.swap([], [[this.host.tag, drag.corners]]);
      }
    } else if (drag && !drag.pans) this.selected = this.#boxAtPointer();
    this.paint();
  }

  /** Put another box in this one's place, and select it. */
  replace(box, tag, corners) {
    this.host.swap([box], [[tag, corners, null, box[3]]]);
    this.selected = this.boxes.at(-1);
    this.paint();
  }

  paint() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const pen = paintPhoto(this.canvas, this.view, this.photo, this.photo && this.image);
      if (this.photo && !this.bare) this.#paintOver(pen);
    });
  }

  #paintOver(pen) {
    const { view, host, focus } = this, drag = this.#drag, grip = drag ? drag.sides : this.#grip();
    const pans = this.panning || this.locked || drag?.pans;
    this.canvas.style.cursor = pans ? "grab" : !grip ? "crosshair" : CURSORS[grip] ? `${CURSORS[grip]}-resize` : "move";
    if (focus && this.locked) spotlight(pen, onScreen(view, focus[1]));
    if (this.#pointer && !pans && !grip) {
      pen.fillStyle = `${host.colourOf(host.tag)}70`; // guides, to line a corner up with the object's far edges
      pen.fillRect(this.#pointer[0], 0, 1, this.canvas.clientHeight);
      pen.fillRect(0, this.#pointer[1], this.canvas.clientWidth, 1);
    }
    const moving = drag?.corners && [drag.box?.[0] ?? host.tag, drag.corners, null];
    const boxes = [...this.boxes.filter((box) => !moving || box !== drag.box), focus, moving].filter(Boolean);
    paintBoxes(pen, view, boxes, host.colourOf, moving ?? this.active ?? focus);
    if (this.selected && !moving) {
      const [x1, y1, x2, y2] = onScreen(view, this.selected[1]);
      for (const x of [x1, x2]) for (const y of [y1, y2]) outline(pen, [x - 2, y - 2, x + 2, y + 2], "#fff", { width: 4 });
    }
  }
}
