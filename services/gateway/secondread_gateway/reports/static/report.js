// What ties the lists, the slide, the explanation and the page's address together.
"use strict";

// The regions in the order to list them, with their scores, and with an array's other cores last.
function ranked(slide, outlines, answer) {
  const regions = new Map(outlines.map((one) => [`region-${one.id}`, one]));
  const first = answer ? answer.ranking.map((id) => regions.get(`region-${id}`)) : outlines;
  first.forEach((region, rank) => {
    Object.assign(region, { anchor: `region-${region.id}`, score: answer?.scores[rank] });
  });
  for (const core of slide.cores) {
    const known = { patient: core.patient, verdict: answer?.verdicts[core.anchor] };
    Object.assign(regions.get(core.anchor) ?? core, known);
  }
  return [...first, ...slide.cores.filter((core) => !regions.has(core.anchor))];
}

class Report {
  // A blind reader's has no `answer`.
  constructor(slide, outlines, answer) {
    Object.assign(this, { slide, answer, explanations: [] });
    const regions = ranked(slide, outlines, answer);
    const gaps = (answer?.gaps ?? []).map((gap, index) => ({ ...gap, anchor: `gap-${index + 1}` }));
    this.places = new Map([...regions, ...gaps].map((place) => [`#${place.anchor}`, place]));
    this.stage = new Stage(slide, [...regions, ...gaps], answer, (region) => this.go(region, false));
    const pick = (region) => {
      this.go(region);
      if (byId("stage").getBoundingClientRect().top < 0) byId("microscope").scrollIntoView();
    };
    this.ranking = new Listing(byId("ranking"), regions, (one) => regionEntry(one, answer), pick, byId("more"));
    new Listing(byId("gaps"), gaps, gapEntry, pick);
    byId("gaps-title").hidden = !gaps.length;
    this.marks = new Marks(slide, regions, () => {
      this.ranking.refresh();
      this.stage.otherMarks = this.marks.others;
      this.stage.redraw();
    });
    this.connectControls();
    if (regions.length) this.choose(regions[0]);
    else this.showNothing();
    this.stage.opened.then(() => {
      if (location.hash) this.follow(location.hash);
      this.marks.open();
    });
  }

  connectControls() {
    const { stage, answer } = this;
    const stops = answer?.ramp.map(([red, green, blue]) => `rgb(${red} ${green} ${blue})`);
    if (stops) byId("ramp").style.background = `linear-gradient(to right, ${stops})`;
    byId("zoom-in").onclick = () => stage.zoom(2);
    byId("zoom-out").onclick = () => stage.zoom(0.5);
    byId("home").onclick = () => {
      if (this.places.has(location.hash)) history.pushState(null, "", location.href.split("#")[0]);
      stage.viewer.viewport.goHome();
    };
    offerBoxes(stage, (box) => this.go(box, false));
    byId("show-heat").onchange = byId("show-nuclei").onchange = () => stage.redraw();
    for (const [id, by] of [["previous", -1], ["next", 1]]) {
      byId(id).onclick = () => this.go(stage.chosen.listing.beside(stage.chosen, by));
    }
    addEventListener("hashchange", () => this.follow(location.hash));
    // A link to the present address changes nothing, so the browser tells of no change.
    addEventListener("click", ({ target }) => {
      if (target.closest?.("a")?.getAttribute("href") === location.hash) this.follow(location.hash);
    });
  }

  showNothing() {
    byId("why").append(html("p", { class: "sentence" }, "There are no regions to show."));
    byId("previous").disabled = byId("next").disabled = true;
  }

  // The address follows the reader's choice, and Back returns to the one before.
  go(region, zoom = true) {
    if (region.anchor && location.hash !== `#${region.anchor}`) history.pushState(null, "", `#${region.anchor}`);
    this.choose(region);
    if (zoom) this.stage.jumpTo(region);
  }

  // The view follows the address: #region-7, #gap-1, #core-1-2-3, or none for the whole slide.
  follow(hash) {
    const region = this.places.get(hash);
    if (region) {
      this.go(region);
      byId("microscope").scrollIntoView({ block: "nearest" });
    } else if (!hash) {
      if (this.ranking.regions.length) this.choose(this.ranking.regions[0]);
      this.stage.viewer.viewport.goHome();
    }
  }

  async choose(region) {
    this.stage.chosen?.button?.removeAttribute("aria-current");
    this.stage.chosen = region;
    this.stage.redraw();
    region.listing?.show(region);
    this.marks.offer(region);
    byId("previous").disabled = !region.index;
    byId("next").disabled = !region.listing?.regions[region.index + 1];
    const why = this.answer && region.id ? await this.explanationOf(region) : region;
    if (this.stage.chosen !== region) return;
    byId("why").replaceChildren(...explain(region, why, { ...this.slide, ...this.answer }));
    byId("why").scrollTop = 0;
  }

  async explanationOf({ index }) {
    const { regionsAFile } = this.answer;
    const file = Math.floor(index / regionsAFile);
    return (await (this.explanations[file] ??= load(`answer-why-${file}`)))[index % regionsAFile];
  }
}

function regionEntry(region, answer) {
  const { score, verdict } = region;
  const notes = [region.patient, verdict?.title, region.mark && `marked ${markedAs(region)}`].filter(Boolean);
  const name = html("span", {}, html("bdi", {}, region.name), html("small", {}, notes.join(" · ")));
  if (!answer) return [name];
  const swatch = html("i", isUnread(region) ? { class: "hatched" } : {});
  if (score === undefined) return [html("b"), name, verdict ? "" : "not scored", swatch];
  if (!isUnread(region)) swatch.style.background = heatColour(answer.ramp, score);
  return [html("b", {}, region.index + 1), name, score.toFixed(2), swatch];
}

const gapEntry = (gap) => [html("span", {}, gap.name), gap.width, html("i", { class: "hatched" })];

async function start() {
  const { classList } = document.body;
  classList.add("live");
  classList.toggle("framed", FRAMED);
  try {
    const [slide, answer] = await Promise.all([load("slide"), classList.contains("blind") ? null : load("answer-ranking")]);
    const files = Array.from({ length: slide.regionFiles }, (_, file) => load(`regions-${file}`));
    window.report = new Report(slide, (await Promise.all(files)).flat(), answer);
  } catch (error) {
    classList.remove("live");
    throw error;
  }
}

start();
