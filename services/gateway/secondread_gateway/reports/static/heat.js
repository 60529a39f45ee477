// What is drawn of the model's answer: the heat map, what was not read, and the top ranks.
"use strict";

const MOST_DRAWN_REGIONS = 1500; // With more in view, their colours are one picture made beforehand.
const HEAT_PX = 2048;
const LEAST_LABELLED_GAP_PX = 40;

function hatching(pen, mpp) {
  const tile = html("canvas", { width: 8, height: 8 }).getContext("2d");
  tile.fillStyle = "#fff6"; // So that it shows on black ink too.
  tile.fillRect(0, 0, 8, 8);
  tile.stroke(new Path2D("M-1 1l2-2M0 8l8-8M7 9l2-2"));
  const pattern = pen.createPattern(tile.canvas, "repeat");
  pattern.setTransform(new DOMMatrix().scale(mpp));
  return pattern;
}

// A score's colour. `seeThrough` gives it the opacity that it has on tissue.
function heatColour(ramp, score, seeThrough = false) {
  const along = score * (ramp.length - 1);
  const step = Math.min(Math.floor(along), ramp.length - 2);
  const [red, green, blue, opacity] = ramp[step].map((from, i) => from + (along - step) * (ramp[step + 1][i] - from));
  return `rgb(${red} ${green} ${blue} / ${seeThrough ? opacity : 1})`;
}

const isUnread = (region) => region.verdict ? region.verdict.tone === "unassessed" : region.score === undefined;

class HeatLayer {
  constructor(stage, answer) {
    Object.assign(this, { stage, answer });
    if (!answer.heat) return;
    this.squares = html("img", { src: FOLDER + answer.heat.file });
    this.squares.onload = () => stage.redraw();
  }

  // The colour fades as the cells come into view, but never at the first view of a small image.
  draw(pen, view, visible) {
    const homeMpp = (view.mpp * this.stage.viewer.viewport.getZoom(true)) / this.stage.viewer.viewport.getHomeZoom();
    const strength = Math.min(Math.max((2 * view.mpp) / Math.min(homeMpp, 2) - 1, 0), 1);
    if (byId("show-heat").checked) {
      if (this.squares) this.drawSquares(pen, Math.max(strength, 0.15));
      else this.drawRegions(pen, view, visible.filter((region) => region.score !== undefined), strength);
      pen.globalAlpha = 1;
      this.drawExtent(pen, view);
    }
    this.drawUnread(pen, view, visible.filter(isUnread), strength);
  }

  // The last squares may reach past the slide's edge.
  drawSquares(pen, strength) {
    const { widthUm, heightUm } = this.stage.slide;
    pen.save();
    pen.clip(new Path2D(`M0 0h${widthUm}v${heightUm}H0z`));
    Object.assign(pen, { globalAlpha: strength, imageSmoothingEnabled: false });
    if (this.squares.naturalWidth) pen.drawImage(this.squares, ...this.answer.heat.box);
    pen.restore();
  }

  drawRegions(pen, view, regions, strength) {
    if (regions.length > MOST_DRAWN_REGIONS) {
      const { widthUm, heightUm } = this.stage.slide;
      pen.drawImage((this.painted ??= this.paintRegions()), 0, 0, widthUm, heightUm);
      return;
    }
    pen.globalAlpha = strength;
    this.fillRegions(pen, regions);
    pen.globalAlpha = 1 - strength;
    for (const region of strength < 1 ? regions.toReversed() : []) {
      pen.strokeStyle = heatColour(this.answer.ramp, region.score);
      pen.lineWidth = (1 + 3 * region.score) * view.mpp;
      pen.stroke(shapeOf(region));
    }
  }

  // The most suspicious goes on top.
  fillRegions(pen, regions) {
    for (const region of regions.toReversed()) {
      pen.fillStyle = heatColour(this.answer.ramp, region.score, true);
      pen.fill(shapeOf(region), "evenodd");
    }
  }

  paintRegions() {
    const { widthUm, heightUm } = this.stage.slide;
    const mpp = Math.max(widthUm, heightUm) / HEAT_PX;
    const size = { width: Math.ceil(widthUm / mpp), height: Math.ceil(heightUm / mpp) };
    const pen = html("canvas", size).getContext("2d");
    pen.scale(size.width / widthUm, size.height / heightUm);
    this.fillRegions(pen, this.stage.regions.filter((region) => region.score !== undefined));
    return pen.canvas;
  }

  // Its edge stays when the hatching gives way, so that a person can read what the model did not.
  drawUnread(pen, view, unread, strength) {
    Object.assign(pen, { fillStyle: hatching(pen, view.mpp), strokeStyle: "#000", lineWidth: view.mpp });
    pen.setLineDash([6 * view.mpp, 4 * view.mpp]);
    for (const region of unread) {
      pen.globalAlpha = byId("show-heat").checked ? strength : 0;
      pen.fill(shapeOf(region), "evenodd");
      pen.globalAlpha = 1;
      pen.stroke(shapeOf(region));
    }
    pen.setLineDash([]);
  }

  drawExtent(pen, view) {
    const [from, to] = this.answer.extent;
    if (!from || this.stage.slide.cores.length) return;
    const [x, y] = [to[1] - from[1], from[0] - to[0]];
    const tick = (5 * view.mpp) / Math.hypot(x, y);
    const ends = [from, to].map((end) => `M${end[0] - x * tick} ${end[1] - y * tick}l${2 * x * tick} ${2 * y * tick}`);
    Object.assign(pen, { strokeStyle: "#000", lineWidth: 1.2 * view.mpp });
    pen.stroke(new Path2D(`M${from}L${to}${ends.join("")}`));
  }

  // In the screen's pixels.
  drawLabels(pen, view, visible) {
    if (!byId("show-heat").checked) return;
    for (const region of visible.filter((one) => isUnread(one) && (one.centre || one.verdict))) {
      const [x, y, width, height] = region.box;
      if (Math.max(width, height) < LEAST_LABELLED_GAP_PX * view.mpp) continue;
      this.stage.label(region.verdict ? "×" : region.name, region.centre ?? [x + width / 2, y + height / 2]);
    }
    for (const [index, point] of view.mpp > 1 ? [...this.answer.pins.entries()].reverse() : []) {
      const [x, y] = onScreen(view, point);
      pen.fillStyle = "#000";
      pen.fill(new Path2D(`M${x} ${y}l-7-10a9 9 0 1 1 14 0z`));
      pen.fillStyle = "#fff";
      pen.fillText(index + 1, x, y - 15);
    }
  }
}
