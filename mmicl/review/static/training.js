// The dialog that follows training, and then compares the two models.

import { api, loadPicture } from "./api.js";
import { $, make, percent, toast } from "./dom.js";
import { framing, onScreen, outline, paintPhoto } from "./paint.js";

const POLL_MS = 500;
const TITLES = { running: "Training", done: "Before and after", failed: "Training failed", stopped: "Training was stopped" };

const row = (tag, ...cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
const score = (share) => typeof share === "number" && `${percent(share)} AP`;

function verdict(each) {
  if (!each) return "–";
  const words = make("span", { className: each.doubtful ? "warn" : "good" }, each.doubtful ? "Doubtful" : "No sign of trouble");
  return make("span", {}, score(each.AP50) && `${score(each.AP50)} · `, words);
}

function pair(photo, { stamp, colourOf }) {
  const canvases = [make("canvas"), make("canvas")];
  loadPicture(stamp, photo.photo, "small").then((image) => {
    [photo.before, photo.after].forEach((boxes, i) => {
      const view = framing(canvases[i], [0, 0, photo.width, photo.height], 2), pen = paintPhoto(canvases[i], view, photo, image);
      for (const [tag, corners] of boxes) outline(pen, onScreen(view, corners), colourOf(tag), { width: 1.5 });
    });
  }, () => {});
  return make("figure", { title: photo.name }, make("span", {}, "Before"), make("span", {}, "After"), ...canvases);
}

function comparison({ classes, mean_ap: mean, photos, spot_check: check }, host) {
  const named = (name) => {
    const swatch = make("i");
    swatch.style.background = host.colourOf(name);
    return make("span", {}, swatch, name);
  };
  const rows = classes.map(({ name, before, after }) => row("td", named(name), verdict(before), verdict(after), after.reasons.join(" ")));
  if (mean.after !== null) rows.unshift(row("td", "All classes", score(mean.before), score(mean.after), "Average precision on the photos of --val: 100% is every object found, and no wrong box."));
  if (check.checked) rows.push(row("td", "Spot check", `${percent(check.right / check.checked)} right`, "–", "The new model has a spot check of its own."));
  return [
    make("table", {}, row("th", "", "Before", "After", ""), ...rows),
    make("h3", {}, photos.length ? "Random photos that you have not boxed" : "Every photo has drawn boxes, so none is left to compare on."),
    make("div", { className: "pairs" }, ...photos.map((photo) => pair(photo, host))),
  ];
}

function show({ state, stage, done, total, seconds, error }) {
  const running = state === "running", bar = $("progress");
  $("#outcome").textContent = TITLES[state];
  $("#train").textContent = running ? "Training…" : "Train again";
  $("#stop").hidden = $("#running").hidden = !running;
  $("#running p").textContent = `${stage}${total ? `: ${done} of ${total}` : ""} · ${seconds} s. You can keep reviewing meanwhile.`;
  Object.assign(bar, { max: total || 1, value: done });
  $("#comparison").replaceChildren(...(running || state === "done" ? [] : [error && make("pre", {}, error), make("p", {}, "Your edits are saved.")].filter(Boolean)));
}

let following = false;

/** Show the training that is under way, if there is one. `host.reload()` is called when there is a new model. */
export async function follow(host, started = false) {
  let status = await api("training");
  if (status.state !== "running" && !started) return;
  show(status);
  $("#training").showModal();
  if (following) return;
  following = true;
  try {
    while (status.state === "running") {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      show((status = await api("training")));
    }
  } finally {
    following = false;
  }
  $("#training").showModal();
  if (status.state !== "done") return;
  await host.reload();
  $("#comparison").replaceChildren(...comparison(status.comparison, host));
}

export async function train(host) {
  await api("training", { run: true });
  await follow(host, true);
}

$("#stop").onclick = () => api("training", { run: false }).catch((error) => toast(error.message));
$("#close").onclick = () => $("#training").close();
