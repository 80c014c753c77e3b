// A list of photos to work through. It is fetched a page at a time, and keeps its order once it is shown.

import { api } from "./api.js";

const identity = (item) => `${item.photo} ${item.place} ${item.dispute?.class}`;

export class Queue {
  items = [];
  at = 0;

  constructor(kind, options = {}) {
    Object.assign(this, { kind, options });
  }

  /** Add the server's first page that has anything new. Finished photos leave its list, so no offset would hold. */
  async extend() {
    for (let start = 0, page; (page = await api(`queue/${this.kind}?${new URLSearchParams({ ...this.options, start })}`)).length; ) {
      const known = new Set(this.items.map(identity)), fresh = page.filter((item) => !known.has(identity(item)));
      if (fresh.length) return void this.items.push(...fresh);
      start += page.length;
    }
  }
}
