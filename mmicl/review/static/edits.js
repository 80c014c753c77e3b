// What each action makes of a photo's edit. An edit is never changed in place, so undo is the one before.
// A box is [class, [x1, y1, x2, y2], score, crowd]. Only the model's have a score. See corrections.py for an edit.

const SAME_OBJECT = 0.5; // a drawn box takes the place of one of the model's from this IoU on

export const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
export const shared = (a, b) => area(a.map((value, i) => (i < 2 ? Math.max : Math.min)(value, b[i])));
export const isModels = (box) => box[2] !== null;
const iou = (a, b) => shared(a, b) / (area(a) + area(b) - shared(a, b));
const key = ([tag, corners]) => `${tag} ${corners}`;
const own = ([tag, corners, , crowd]) => [tag, corners, null, Boolean(crowd)];
const classesOf = (boxes) => [...new Set(boxes.map(([tag]) => tag))];

export const current = (photo) => photo.edit ?? photo.given;

export function tagsOf(photo) {
  const { done, boxes, tags } = current(photo);
  return done ? classesOf(boxes) : (tags ?? photo.tags);
}

/** The user's boxes, and those of the model that still stand. */
export function boxesOf(photo) {
  const { done, boxes, rejected } = current(photo);
  const gone = new Set(rejected.map(key)), tags = tagsOf(photo);
  const replaced = ([tag, corners]) => boxes.some((box) => box[0] === tag && iou(box[1], corners) >= SAME_OBJECT);
  const stands = (box) => area(box[1]) > 0 && tags.includes(box[0]) && !gone.has(key(box)) && !replaced(box);
  return done ? boxes : [...photo.found.filter(stands), ...boxes];
}

/** Tags that accepting the photo would take away. */
export const unboxedTags = (photo) => tagsOf(photo).filter((tag) => !boxesOf(photo).some((box) => box[0] === tag));

/** Take some boxes out and put some in. A box brings its tag. */
export function swap(photo, removed, added) {
  const edit = current(photo), tags = tagsOf(photo);
  const newTags = classesOf(added).filter((tag) => !tags.includes(tag));
  return {
    ...edit,
    boxes: [...edit.boxes.filter((box) => !removed.includes(box)), ...added.map(own)],
    rejected: [...edit.rejected, ...removed.filter(isModels)],
    tags: newTags.length && !edit.done ? [...tags, ...newTags] : edit.tags,
  };
}

export const accept = (photo) => ({ ...current(photo), boxes: boxesOf(photo).map(own), done: true, tags: null, rejected: [] });

export function acceptPartly(photo) {
  const edit = current(photo);
  return { ...edit, boxes: boxesOf(photo).map(own), done: false, tags: edit.done ? tagsOf(photo) : edit.tags };
}

/** Say whether the photo shows a class. That answers any dispute about it. */
export function setTag(photo, tag, present) {
  const edit = current(photo), others = tagsOf(photo).filter((each) => each !== tag);
  const settled = [...new Set([...edit.settled, tag])];
  if (tagsOf(photo).includes(tag) === present) return { ...edit, settled };
  if (present) return { ...edit, settled, done: false, tags: [...others, tag] };
  return { ...edit, settled, boxes: edit.boxes.filter((box) => box[0] !== tag), tags: edit.done ? null : others };
}
