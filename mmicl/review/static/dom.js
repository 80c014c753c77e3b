export const $ = (selector) => document.querySelector(selector);

/** An element. Strings among its children become text, never markup: tags and file names pass through here. */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

let timer;

/** Show a message over the photo, or with none, take it away. */
export function toast(message) {
  Object.assign($("#toast"), { textContent: message, hidden: !message });
  clearTimeout(timer);
  if (message) timer = setTimeout(toast, 8000);
}
