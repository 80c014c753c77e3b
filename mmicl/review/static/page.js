// The page's state, and what each key does to it.

import { api, loadPicture, Saver } from "./api.js";
import { $, toast } from "./dom.js";
import { Editor } from "./editor.js";
import * as edits from "./edits.js";
import { colourAt } from "./paint.js";
import { listedClasses, showPanels } from "./panels.js";
import { Queue } from "./queue.js";
import { follow, train } from "./training.js";

const SAVE_WORDS = { saving: "Saving…", saved: "Saved", failed: "Not saved" };

const page = {
  summary: null,
  queue: null,
  item: null,
  photo: null, // null until its picture is on show, so that no key acts on a photo unseen
  problem: null,
  tag: null,
  photos: new Map(),
  get stamp() { return this.summary.stamp; },
  colourOf: (tag) => colourAt(page.summary.classes.findIndex((each) => each.name === tag)),
  swap: (removed, added) => change(edits.swap(page.photo, removed, added)),
  setTag: (tag, present) => change(edits.setTag(page.photo, tag, present)),
  choose, go, press, reload, zoomed,
};
const editor = new Editor($("#canvas"), page);
const saver = new Saver((state, error) => {
  if (error) toast(`Not saved yet: ${error.message} Keep this page open, and it will try again.`);
  else if ($("#saved").className) toast();
  Object.assign($("#saved"), { textContent: SAVE_WORDS[state], className: error ? "bad" : "" });
});
let queues, undos, redos, visit, warnedOf;

function render() {
  const { photo, item } = page, aside = (box) => item.dispute && edits.isModels(box) && box[0] !== item.dispute.class;
  editor.setBoxes(photo && !item.box ? edits.boxesOf(photo).filter((box) => !aside(box)) : []);
  showPanels(page);
}

async function fetchPhoto(index) {
  const { photos } = page;
  if (!photos.has(index)) {
    const photo = await api(`photos/${page.stamp}/${index}`);
    if (!photos.has(index)) photos.set(index, { ...photo, index, saved: photo.edit });
  }
  return photos.get(index);
}

const fetchBoth = (item) => Promise.all([fetchPhoto(item.photo), loadPicture(page.stamp, item.photo, "screen")]);

/** Show the photo at this place of a queue, or the queue's end. */
async function go(at, queue = page.queue) {
  const mine = (visit = {});
  Object.assign(page, { queue, photo: null });
  editor.locked = true;
  editor.cancel();
  let photo = null, image = null, problem = null;
  try {
    if (at >= queue.items.length) await saver.settled().then(() => queue.extend());
    if (mine !== visit) return;
    queue.at = Math.min(Math.max(at, 0), queue.items.length);
    if (queue.items[queue.at]) [photo, image] = await fetchBoth(queue.items[queue.at]);
  } catch (error) {
    problem = error.message;
  }
  if (mine !== visit) return;
  const item = queue.items[queue.at], { dispute } = item ?? {}, tags = photo ? edits.tagsOf(photo) : [];
  const tag = item?.tag ?? dispute?.class ?? (tags.includes(page.tag) ? page.tag : (tags[0] ?? page.tag));
  Object.assign(page, { item, photo, problem, tag });
  const focus = item?.box ?? (dispute?.kind === "untagged" ? [dispute.class, dispute.box, dispute.score] : null);
  editor.show(photo, image, { focus, locked: Boolean(item?.box) });
  if (!$("#saved").className) toast();
  render();
  for (const next of queue.items.slice(queue.at + 1, queue.at + 3)) fetchBoth(next).catch(() => {});
}

const next = () => go(page.queue.at + 1);

/** A large photo comes reduced, and whole once it is zoomed into. */
async function zoomed(scale) {
  const { photo, image } = editor;
  if (image.enlarged || image.width >= photo.width || scale * photo.width * devicePixelRatio <= image.width) return;
  image.enlarged = true;
  const full = Object.assign(await loadPicture(page.stamp, photo.index, "full"), { enlarged: true });
  if (editor.photo === photo) Object.assign(editor, { image: full }).paint();
}

async function open(kind, options) {
  // The order of photos to box is worked out once, but the other lists follow the edits.
  const queue = kind === "teach" && !options ? queues.teach : (queues[kind] = new Queue(kind, options));
  if (kind === "spot") {
    await saver.settled().then(() => queue.extend());
    const first = queue.items.findIndex((item) => item.answer === null);
    queue.at = first < 0 ? queue.items.length : first;
  }
  await go(queue.at, queue);
}

function summarise(summary) {
  page.summary = { ...summary, stamp: page.stamp }; // the photos' numbers are of this run until `reload`
  showPanels(page);
}

function saveEdit(photo, edit) {
  photo.edit = edit;
  saver.add(photo, async () => {
    try {
      const { saved, ...summary } = await api("edit", { name: photo.name, edit, base: photo.saved });
      photo.saved = saved;
      summarise(summary);
    } catch (error) {
      if (!error.stale) throw error;
      const mine = photo.edit, theirs = (await api(`photos/${page.stamp}/${photo.index}`)).edit;
      const { queue, at } = undos.findLast((step) => step.photo === photo) ?? { queue: page.queue, at: page.queue.at };
      undos.push({ queue, at, photo, apply: (value) => saveEdit(photo, value), before: mine, after: theirs });
      saveEdit(photo, (photo.saved = theirs));
      await go(at, queue);
      toast(`${error.message} This is that version. Press Z to put yours in its place.`);
    }
  });
}

function saveAnswer(item, right) {
  const { stamp } = page;
  item.answer = right;
  saver.add(item, () => api("answer", { stamp, place: item.place, right }).then(summarise, (error) => {
    if (!error.stale) throw error;
    toast(error.message);
  }));
}

/** Do something that can be undone. */
function act(apply, before, after) {
  undos.push({ queue: page.queue, at: page.queue.at, photo: page.photo, apply, before, after });
  redos = [];
  apply(after);
  render();
}

function change(edit) {
  const { photo } = page;
  if (photo) act((value) => saveEdit(photo, value), photo.edit, edit);
}

function retrace(from, to, side) {
  const step = from.pop();
  if (!step) return;
  to.push(step);
  step.apply(step[side]);
  if (step.queue === page.queue && step.at === page.queue.at && page.photo) render();
  else go(step.at, step.queue);
}

function choose(tag) {
  page.tag = tag;
  if (editor.selected && editor.selected[0] !== tag) editor.replace(editor.selected, tag, editor.selected[1]);
  render();
}

function accept() {
  const { photo } = page, unboxed = edits.unboxedTags(photo), edit = edits.current(photo);
  if (unboxed.length && warnedOf !== edit) {
    warnedOf = edit;
    return toast(`No box of “${unboxed.join("”, “")}”. Draw one, or press Enter again to take the tag off this photo.`);
  }
  if (!edit.done) change(edits.accept(photo));
  next();
}

function answer(yes) {
  const { item } = page;
  if (item.box) act((value) => saveAnswer(item, value), item.answer, yes);
  else page.setTag(item.dispute.class, yes);
  next();
}

function clear() {
  const models = editor.boxes.filter(edits.isModels);
  if (models.length) page.swap(models, []);
}

const remove = () => editor.active && page.swap([editor.active], []);
const ANYWHERE = {
  arrowleft: () => go(page.queue.at - 1),
  arrowright: next,
  z: () => retrace(undos, redos, "before"),
  Z: () => retrace(redos, undos, "after"),
  f: () => editor.fit(),
  "+": () => editor.zoom(1.5),
  "=": () => editor.zoom(1.5),
  "-": () => editor.zoom(1 / 1.5),
  " ": () => Object.assign(editor, { panning: true }).paint(),
  h: () => Object.assign(editor, { bare: true }).paint(),
  escape: () => editor.cancel(),
};
const ASKING = { y: () => answer(true), n: () => answer(false) };
const BOXING = { enter: accept, p: () => (change(edits.acceptPartly(page.photo)), next()), x: clear };
const DRAWING = { delete: remove, backspace: remove };
for (let i = 0; i < 9; i++) DRAWING[i + 1] = () => listedClasses(page)[i] && choose(listedClasses(page)[i].name);

/** Do what a key does, and say whether it does anything here. */
function press(key) {
  const { photo, item } = page;
  const own = !photo ? {} : item.box ? ASKING : { ...DRAWING, ...(item.dispute ? ASKING : BOXING) };
  const action = ANYWHERE[key] ?? own[key];
  action?.();
  return Boolean(action);
}

async function reload() {
  await saver.settled();
  page.summary = await api("summary");
  const names = page.summary.classes.map((each) => each.name);
  Object.assign(page, { photos: new Map(), tag: names[0] });
  [queues, undos, redos] = [{}, [], []];
  $("#only").replaceChildren(new Option("all classes", ""), ...names.map((name) => new Option(name, name)));
  await open("teach", {});
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), { target } = event;
  if (!page.queue || $("#training").open || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (target.matches("[type=search], select") || (target.matches("button, input, summary") && [" ", "enter"].includes(key))) return;
  const held = event.repeat && ["enter", "y", "n", "p", "delete", "backspace"].includes(key);
  if (held || press(key === "z" && event.shiftKey ? "Z" : key)) event.preventDefault();
});
for (const name of ["keyup", "blur"]) addEventListener(name, () => Object.assign(editor, { panning: false, bare: false }).paint());
// A button that was clicked must not keep the focus, or Enter would press it again.
addEventListener("click", (event) => event.detail && !$("#training").open && document.activeElement.matches("button, summary, [type=checkbox]") && document.activeElement.blur());
addEventListener("unhandledrejection", (event) => toast(event.reason.message));

for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => open(tab.dataset.queue);
$("#only").onchange = ({ target }) => (target.blur(), open("teach", { only: target.value }));
$("#find").onkeydown = ({ key, target }) => {
  if (key === "Enter") open("named", { text: target.value }).then(() => target.blur());
};
$("#filter").oninput = () => showPanels(page);
$("#train").onclick = () => saver.settled().then(() => train(page));
$("#training").onclose = () => document.activeElement.blur();

reload().then(() => follow(page));
