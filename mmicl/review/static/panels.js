// All that surrounds the photo, drawn from the page's state.

import { pictureUrl } from "./api.js";
import { $, make, percent, plural } from "./dom.js";
import { boxesOf, current, isModels, tagsOf } from "./edits.js";

const STRIP_BEHIND = 3, STRIP_LENGTH = 24;
const MANY_CLASSES = 12, LISTED_CLASSES = 60;
const ENDS = {
  teach: ["No more photos to box", "Train again to put your edits to use."],
  disputed: ["No more disputed tags", "A tag is disputed when the model finds a class that a photo lacks, or cannot find one that it has."],
  edited: ["No more edited photos", "The photos that you change are listed here, newest first."],
  named: ["No more photos with that name", "Any part of a name or of its folder will do."],
  spot: ["Nothing to check", "The model has no boxes on photos that you have not boxed."],
};

const spotRange = ({ interval }) => `With 95% confidence, ${interval.map(percent).join(" to ")} of all the model’s boxes for your photos’ tags are right.`;

export function showHeader({ summary, queue }) {
  const { checked, total } = summary.spot_check;
  $("#folder").textContent = summary.folder;
  $("#disputed").textContent = summary.disputed || "";
  $("#edited").textContent = summary.edited || "";
  $("#checked").textContent = checked ? `${checked}/${total}` : "";
  for (const tab of document.querySelectorAll("nav button")) tab.ariaCurrent = tab.dataset.queue === queue.kind;
}

/** The question, a hint, and each button's words and key. */
function task({ item, photo }) {
  const yesNo = [["No", "N"], ["Yes", "Y"]];
  if (item.box) return [`Is this a good box of “${item.box[0]}”?`, "Yes if it holds one whole object of that class, and not much else.", yesNo];
  if (item.dispute) {
    const { kind, score } = item.dispute;
    const hint = kind === "unseen" ? "It is tagged so, but the model cannot find it." : `It is not tagged so, but the model finds it here, with a score of ${score.toFixed(2)}.`;
    return [`Does this photo show “${item.dispute.class}”?`, hint, yesNo];
  }
  if (current(photo).done) return ["This photo is fully boxed", "You can still change it.", [["Some are missing", "P"], ["Next", "Enter"]]];
  const hint = boxesOf(photo).some(isModels) ? "Dashed boxes are the model’s. Fix them, then accept." : "Drag to draw a box around each, then accept.";
  return ["Does every object have a tight box?", hint, [["Clear dashed", "X"], ["Right, but not all", "P"], ["Accept", "Enter"]]];
}

function showTask(page) {
  const [question, hint, buttons] = page.photo ? task(page) : ["", "", []], check = page.summary.spot_check;
  $("#question").textContent = question;
  $("#hint").textContent = hint;
  $("#actions").replaceChildren(...buttons.map(([words, key]) =>
    make("button", { className: key === "Enter" ? "primary" : "", onclick: () => page.press(key.toLowerCase()) }, words, make("kbd", {}, key))));
  const scored = page.queue.kind === "spot" && check.checked;
  const end = scored ? [`${check.right} of ${check.checked} boxes were right`, spotRange(check)] : ENDS[page.queue.kind];
  $("#empty").hidden = Boolean(page.item) && !page.problem;
  [$("#empty h2").textContent, $("#empty p").textContent] = page.problem ? ["This cannot be shown", page.problem] : end;
}

function showStrip({ queue, summary, photos, photo, go }) {
  const start = Math.max(queue.at - STRIP_BEHIND, 0), old = new Map([...$("#strip").children].map((each) => [each.item, each]));
  $("#strip").replaceChildren(...queue.items.slice(start, start + STRIP_LENGTH).map((item, i) => {
    const button = old.get(item) ?? make("button", { item, tabIndex: -1 }, make("img", { loading: "lazy", alt: "", src: pictureUrl(summary.stamp, item.photo, "thumb") }));
    const edit = photos.get(item.photo)?.edit, finished = edit?.done || edit?.settled.includes(item.dispute?.class);
    const mark = item.box ? { true: "✓", false: "✕" }[item.answer] : finished ? "✓" : edit && !item.dispute && "½";
    if (mark) button.dataset.mark = mark;
    else delete button.dataset.mark;
    return Object.assign(button, { ariaCurrent: start + i === queue.at, ariaLabel: `Photo ${start + i + 1}`, onclick: () => go(start + i) });
  }));
  Object.assign($("#caption"), { title: photo?.name ?? "", textContent: photo ? `${photo.name}\n${photo.width} × ${photo.height}` : "" });
}

/** The classes on show, which the number keys choose from. Of many, the photo's own come first. */
export function listedClasses({ summary: { classes }, photo }) {
  if (classes.length <= MANY_CLASSES) return classes;
  const wanted = $("#filter").value.toLowerCase(), own = (each) => Boolean(photo?.tags.includes(each.name));
  return classes.filter((each) => each.name.toLowerCase().includes(wanted)).sort((a, b) => own(b) - own(a)).slice(0, LISTED_CLASSES);
}

function showClasses(page) {
  const { photo } = page, tags = photo ? tagsOf(photo) : [], boxes = photo ? boxesOf(photo) : [];
  $("#filter").hidden = page.summary.classes.length <= MANY_CLASSES;
  $("#classes").replaceChildren(...listedClasses(page).map(({ name, doubtful, boxed }, i) => {
    const key = make("kbd", {}, i < 9 && i + 1), count = boxes.filter((box) => box[0] === name).length;
    key.style.background = page.colourOf(name);
    const note = make("small", {}, doubtful && make("span", { className: "warn" }, "doubtful · "), `${plural(boxed, "photo")} boxed`);
    return make("li", { ariaCurrent: name === page.tag },
      make("button", { title: name, onclick: () => page.choose(name) }, key, make("span", {}, make("span", { className: "name" }, name), note),
        tags.includes(name) && make("b", { className: count ? "" : "warn", title: "Boxes in this photo" }, count)),
      make("input", { type: "checkbox", checked: tags.includes(name), disabled: !photo, ariaLabel: `The photo shows ${name}`, onchange: (event) => page.setTag(name, event.target.checked) }));
  }));
}

function showSide(page) {
  const { kind } = page.queue, check = page.summary.spot_check, chosen = page.summary.classes.find((each) => each.name === page.tag);
  $("#palette").hidden = $("#keys").hidden = kind === "spot";
  $("#limit").hidden = kind !== "teach";
  $("#score").hidden = kind !== "spot";
  $("#verdict").hidden = kind !== "teach" || !chosen?.doubtful;
  $("#verdict").replaceChildren(make("b", { className: "warn" }, `Why “${page.tag}” is doubtful`), ...(chosen?.reasons ?? []).map((reason) => make("p", {}, reason)));
  $("#score").replaceChildren(...[
    check.checked > 0 && make("strong", {}, `${percent(check.right / check.checked)} right`),
    make("p", {}, check.checked ? spotRange(check) : "Judge a few boxes, drawn at random, to learn what share of all the model’s boxes is right."),
    make("small", {}, `${check.checked} of ${check.total} judged. This does not count the objects that the model missed.`),
  ].filter(Boolean));
  showClasses(page);
}

export function showPanels(page) {
  for (const show of [showHeader, showTask, showStrip, showSide]) show(page);
}
