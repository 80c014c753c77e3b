// Drawing a photo and its boxes on a canvas. A view is { scale, x, y }: where the photo lies, in CSS pixels.

import { area, isModels, shared } from "./edits.js";

const COLOURS = ["#ffd43b", "#4dd4ff", "#69f0ae", "#ff8a80", "#e599f7", "#ffa94d", "#91a7ff", "#c0eb75", "#f783ac", "#ffffff"];
const LABEL_HEIGHT = 17;
const SMALL_BOX = 64 * 64; // no label may lie on a box of fewer pixels

export const colourAt = (place) => COLOURS[Math.max(place, 0) % COLOURS.length];
export const onScreen = (view, corners) => corners.map((value, i) => value * view.scale + (i % 2 ? view.y : view.x));
const rectangle = ([x1, y1, x2, y2]) => [x1, y1, x2 - x1, y2 - y1];

/** The view in which these corners fill the canvas. */
export function framing(canvas, [x1, y1, x2, y2], margin) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = Math.min((width - 2 * margin) / (x2 - x1), (height - 2 * margin) / (y2 - y1));
  return { scale, x: (width - (x1 + x2) * scale) / 2, y: (height - (y1 + y2) * scale) / 2 };
}

/** Clear the canvas and draw the photo, if there is one. */
export function paintPhoto(canvas, view, photo, image) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  if (image) pen.drawImage(image, ...rectangle(onScreen(view, [0, 0, photo.width, photo.height])));
  return pen;
}

export function outline(pen, corners, colour, { dashed = false, width = 2 } = {}) {
  pen.setLineDash(dashed ? [7, 4] : []);
  for (const [strokeStyle, lineWidth] of [["#000a", width + 2], [colour, width]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).strokeRect(...rectangle(corners));
  }
}

/** Darken all but these corners. */
export function spotlight(pen, corners) {
  pen.beginPath();
  pen.rect(0, 0, pen.canvas.clientWidth, pen.canvas.clientHeight);
  pen.rect(...rectangle(corners));
  pen.fillStyle = "#0d0e1166";
  pen.fill("evenodd");
}

/** The model's boxes are dashed. A box is named where that hides nothing, and the `active` one always. */
export function paintBoxes(pen, view, boxes, colourOf, active) {
  const places = boxes.map((box) => onScreen(view, box[1]));
  boxes.forEach((box, i) => outline(pen, places[i], colourOf(box[0]), { dashed: isModels(box), width: box === active ? 3 : 2 }));
  const taken = places.filter((place) => area(place) < SMALL_BOX);
  Object.assign(pen, { font: "600 12px Inter, system-ui, sans-serif", textBaseline: "middle" });
  for (const box of [...boxes.filter((each) => each === active), ...boxes.filter((each) => each !== active)]) {
    const text = box === active && isModels(box) ? `${box[0]} ${box[2].toFixed(2)}` : box[0];
    const [x1, y1, x2] = onScreen(view, box[1]), width = pen.measureText(text).width + 10;
    const top = y1 > LABEL_HEIGHT ? y1 - LABEL_HEIGHT - 1 : y1, label = [x1 - 1, top, x1 - 1 + width, top + LABEL_HEIGHT];
    if (box !== active && (width > x2 - x1 || taken.some((each) => shared(each, label)))) continue;
    taken.push(label);
    pen.fillStyle = colourOf(box[0]);
    pen.fillRect(...rectangle(label));
    pen.fillStyle = "#000";
    pen.fillText(text, label[0] + 5, top + LABEL_HEIGHT / 2 + 1);
  }
}
