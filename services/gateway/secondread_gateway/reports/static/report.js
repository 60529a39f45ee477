// The ranking, and what ties it to the slide and to the explanations.
"use strict";

const LISTED_AT_ONCE = 100;

class Report {
  constructor(slide, regions) {
    Object.assign(this, { slide, regions, listed: 0, explanations: [] });
    regions.forEach((region, index) => (region.index = index));
    this.scored = regions.filter((region) => region.score !== null).length;
    this.stage = new Stage(slide, regions, (region) => this.choose(region));
    byId("ramp").style.background = `linear-gradient(to right, ${HEAT.map((rgb) => `rgb(${rgb})`)})`;
    byId("zoom-in").onclick = () => this.stage.zoom(2);
    byId("zoom-out").onclick = () => this.stage.zoom(0.5);
    byId("home").onclick = () => this.stage.viewer.viewport.goHome();
    byId("show-heat").onchange = byId("show-nuclei").onchange = () => this.stage.redraw();
    byId("more").onclick = () => this.listMore().focus();
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
    byId("ranking").onkeydown = (event) => {
      const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!by) return;
      event.preventDefault();
      this.step(by);
      this.stage.chosen.button?.focus();
    };
    for (const link of document.querySelectorAll("a[href^='#region-']")) {
      link.onclick = () => this.follow(link.getAttribute("href"));
    }
    this.listMore();
    if (regions.length) this.choose(regions[0]);
    else this.showNothing();
    this.stage.opened.then(() => this.follow(location.hash));
  }

  showNothing() {
    byId("why").append(html("p", { class: "sentence" }, "There are no regions to show."));
    byId("previous").disabled = byId("next").disabled = true;
  }

  // Gives the first of the buttons that it adds.
  listMore() {
    const added = this.regions.slice(this.listed, this.listed + LISTED_AT_ONCE);
    for (const region of added) {
      const scored = region.score !== null;
      region.button = html("button", { tabindex: region === added[0] ? 0 : -1 },
        html("b", {}, scored ? region.index + 1 : ""),
        html("bdi", {}, region.name),
        scored ? region.score.toFixed(2) : "not scored",
        html("i", scored ? { style: `background: ${heat(region.score)}` } : { class: "hatched" }));
      region.button.onclick = () => this.jump(region);
      region.button.onfocus = () => this.choose(region);
      byId("ranking").append(html("li", {}, region.button));
    }
    this.listed += added.length;
    byId("more").hidden = this.listed === this.regions.length;
    return added[0]?.button;
  }

  step(by) {
    const region = this.regions[this.stage.chosen.index + by];
    if (region?.index === this.listed) this.listMore();
    if (region) this.jump(region);
  }

  // An address that ends in #region-7 opens on that region.
  follow(hash) {
    const region = this.regions.find(({ id }) => hash === `#region-${id}`);
    if (!region) return;
    this.jump(region);
    byId("explorer").scrollIntoView({ block: "nearest" });
  }

  jump(region) {
    this.choose(region);
    this.stage.jumpTo(region);
  }

  async choose(region) {
    this.stage.chosen?.button?.removeAttribute("aria-current");
    this.stage.chosen = region;
    this.stage.redraw();
    if (region.button) {
      for (const other of byId("ranking").querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
      filled(region.button, { "aria-current": true, tabindex: 0 }, []);
      region.button.scrollIntoView({ block: "nearest", container: "nearest" });
    }
    byId("previous").disabled = region.index === 0;
    byId("next").disabled = region.index === this.regions.length - 1;
    const { regionsAFile } = this.slide;
    const file = Math.floor(region.index / regionsAFile);
    const why = (await (this.explanations[file] ??= load(`why-${file}`)))[region.index % regionsAFile];
    if (this.stage.chosen !== region) return;
    byId("why").replaceChildren(...explain(region, why, this.slide, this.scored));
  }
}

async function start() {
  document.body.classList.add("live");
  try {
    const slide = await load("slide");
    const files = Array.from({ length: slide.regionFiles }, (_, file) => load(`regions-${file}`));
    window.report = new Report(slide, (await Promise.all(files)).flat());
  } catch (error) {
    document.body.classList.remove("live");
    throw error;
  }
}

start();
