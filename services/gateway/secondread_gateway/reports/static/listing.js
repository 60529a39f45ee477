// A list of regions or gaps to choose from, which is filled a few at a time.
"use strict";

const LISTED_AT_ONCE = 100;

class Listing {
  // `describe` gives the contents of a region's button. `more` is a button that lists more.
  constructor(element, regions, describe, onPick, more = null) {
    Object.assign(this, { element, regions, describe, onPick, more, listed: 0 });
    regions.forEach((region, index) => Object.assign(region, { index, listing: this }));
    if (more) more.onclick = () => this.listMore().focus();
    this.listMore();
  }

  // Gives the first of the buttons that it adds.
  listMore() {
    const added = this.regions.slice(this.listed, this.more ? this.listed + LISTED_AT_ONCE : undefined);
    for (const region of added) {
      region.button = html("button", { tabindex: region.index ? -1 : 0 }, ...this.describe(region));
      region.button.onclick = () => this.onPick(region);
      region.button.onkeydown = (event) => {
        const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
        const next = by && this.beside(region, by);
        if (!next) return;
        event.preventDefault();
        this.onPick(next);
        next.button.focus({ preventScroll: true });
      };
      this.element.append(html("li", {}, region.button));
    }
    this.listed += added.length;
    if (this.more) this.more.hidden = this.listed === this.regions.length;
    return added[0]?.button;
  }

  beside(region, by) {
    if (region.index + by === this.listed) this.listMore();
    return this.regions[region.index + by];
  }

  // It scrolls the list alone. The page must not move between the two clicks of a double-click.
  show({ button }) {
    if (!button) return;
    for (const other of this.element.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
    filled(button, { "aria-current": true, tabindex: 0 }, []);
    const [inner, outer] = [button, this.element].map((node) => node.getBoundingClientRect());
    this.element.scrollTop += Math.min(inner.top - outer.top, Math.max(inner.bottom - outer.bottom, 0));
  }

  refresh() {
    for (const region of this.regions.slice(0, this.listed)) region.button.replaceChildren(...this.describe(region));
  }
}
