// Talking to the server, and making sure that what the user did arrives there.

const RETRY_MS = 2000;

/** GET, or POST if there is a body. */
export async function api(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("mmicl review does not answer. Is it still running?");
  });
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.error), { stale: response.status === 409 });
  return content;
}

export const pictureUrl = (stamp, index, size) => `pictures/${stamp}/${index}/${size}`;

export async function loadPicture(stamp, index, size) {
  const image = Object.assign(new Image(), { src: pictureUrl(stamp, index, size) });
  await image.decode().catch(() => {
    throw new Error("The photo cannot be read. It may have been moved or damaged.");
  });
  return image;
}

/** Runs saves one at a time, and tries each until it succeeds. A newer save with the same key replaces a waiting one. */
export class Saver {
  #waiting = new Map();
  #working = null;

  constructor(report) {
    this.report = report;
    addEventListener("beforeunload", (event) => this.#waiting.size && event.preventDefault());
  }

  add(key, save) {
    this.#waiting.set(key, save);
    this.#working ??= this.#work();
  }

  /** Resolves when nothing is left to save. */
  async settled() {
    await this.#working;
  }

  async #work() {
    this.report("saving");
    while (this.#waiting.size) {
      const [[key, save]] = this.#waiting;
      let again = false;
      try {
        await save();
      } catch (error) {
        again = true;
        this.report("failed", error);
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
      const newest = this.#waiting.get(key);
      this.#waiting.delete(key); // to the back, so that one that fails holds up no other
      if (again || newest !== save) this.#waiting.set(key, newest);
    }
    this.#working = null;
    this.report("saved");
  }
}
