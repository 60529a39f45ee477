// The zoomable slide and what is drawn over it. The viewport's unit is the micrometre.
"use strict";

const MOST_DRAWN_REGIONS = 1500; // With more in view, the heat map is one picture made beforehand.
const HEAT_PX = 2048;
const MOST_OUTLINED_TILES = 20;

// The overview is the lowest level. The levels above it have only the tiles that were analysed.
function tileSource(slide) {
  const { overviewMpp, tileMpp, tilePx } = slide;
  const names = new Set(slide.tiles);
  const shrinks = slide.shrinks.filter((shrink) => shrink * tileMpp < overviewMpp);
  const mpps = [overviewMpp, ...shrinks.map((shrink) => shrink * tileMpp)];
  const finest = mpps.at(-1);
  const [width, height] = [slide.widthUm, slide.heightUm].map((um) => Math.round(um / finest));
  const side = (level) =>
    level ? tilePx / shrinks[level - 1] : Math.ceil((Math.max(width, height) * finest) / mpps[0]) + 1;
  const name = (x, y) => `${x * tilePx}-${y * tilePx}`;
  return {
    width,
    height,
    minLevel: 0,
    maxLevel: shrinks.length,
    getTileWidth: side,
    getTileHeight: side,
    getLevelScale: (level) => finest / mpps[level],
    getClosestLevel: () => 0,
    tileExists: (level, x, y) => (level ? names.has(name(x, y)) : x === 0 && y === 0),
    getTileUrl: (level, x, y) =>
      FOLDER + (level ? `${name(x, y)}-${shrinks[level - 1]}.jpg` : "overview.jpg"),
  };
}

function hatching(pen, mpp) {
  const tile = html("canvas", { width: 8, height: 8 }).getContext("2d");
  tile.stroke(new Path2D("M-1 1l2-2M0 8l8-8M7 9l2-2"));
  const pattern = pen.createPattern(tile.canvas, "repeat");
  pattern.setTransform(new DOMMatrix().scale(mpp));
  return pattern;
}

const shapeOf = (region) => (region.shape ??= new Path2D(region.path));

class Stage {
  // `onPick` is given the region under a click.
  constructor(slide, regions, onPick) {
    Object.assign(this, { slide, regions, chosen: null, waiting: false });
    this.pen = byId("overlay").getContext("2d");
    this.nuclei = new NucleusLayer(slide, () => this.redraw());
    this.viewer = OpenSeadragon({
      element: byId("viewer"),
      tileSources: { tileSource: tileSource(slide), width: slide.widthUm },
      drawer: "canvas", // WebGL refuses pictures that come from a folder.
      showNavigationControl: false,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
      animationTime: matchMedia("(prefers-reduced-motion)").matches ? 0 : 0.5,
      minPixelRatio: 0.3,
      maxZoomPixelRatio: 5,
      zoomPerScroll: 1.4,
      subPixelRoundingForTransparency: OpenSeadragon.SUBPIXEL_ROUNDING_OCCURRENCES.ALWAYS,
    });
    this.viewer.canvas.setAttribute("role", "application");
    this.viewer.canvas.setAttribute("aria-label", "The slide. Arrows pan, plus and minus zoom.");
    this.opened = new Promise((resolve) => this.viewer.addOnceHandler("open", resolve));
    for (const event of ["open", "animation", "animation-finish", "after-resize"]) {
      this.viewer.addHandler(event, () => this.redraw());
    }
    this.viewer.addHandler("canvas-key", (event) => {
      // The library's keys for turning and flipping would leave the overlay behind.
      event.preventDefaultAction = /^[rf]$/i.test(event.originalEvent.key);
    });
    this.viewer.addHandler("canvas-click", (event) => {
      const region = event.quick && this.regionAt(this.viewer.viewport.pointFromPixel(event.position));
      if (region) onPick(region);
    });
  }

  get view() {
    const { x, y, width, height } = this.viewer.viewport.getBounds(true);
    return { x, y, width, height, mpp: width / this.viewer.viewport.getContainerSize().x };
  }

  zoom(factor) {
    this.viewer.viewport.zoomBy(factor).applyConstraints();
  }

  jumpTo(region) {
    const [x, y, width, height] = region.box;
    const margin = Math.max(0.08 * Math.max(width, height), 15);
    const bounds = new OpenSeadragon.Rect(x - margin, y - margin, width + 2 * margin, height + 2 * margin);
    this.viewer.viewport.fitBounds(bounds);
  }

  regionsIn(view) {
    return this.regions.filter(({ box: [x, y, width, height] }) =>
      x <= view.x + view.width && x + width >= view.x && y <= view.y + view.height && y + height >= view.y);
  }

  // The smallest, since drawn regions may lie inside one another.
  regionAt({ x, y }) {
    this.pen.resetTransform();
    return this.regionsIn({ x, y, width: 0, height: 0 })
      .filter((region) => this.pen.isPointInPath(shapeOf(region), x, y, "evenodd"))
      .sort((a, b) => a.box[2] * a.box[3] - b.box[2] * b.box[3])[0];
  }

  redraw() {
    if (this.waiting) return;
    this.waiting = true;
    queueMicrotask(() => {
      this.waiting = false;
      this.draw();
    });
  }

  draw() {
    const { pen, view } = this;
    const { clientWidth, clientHeight } = pen.canvas;
    if (!clientWidth) return; // It is hidden while the page is printed.
    pen.canvas.width = clientWidth * devicePixelRatio;
    pen.canvas.height = clientHeight * devicePixelRatio;
    const scale = devicePixelRatio / view.mpp;
    pen.setTransform(scale, 0, 0, scale, -view.x * scale, -view.y * scale);
    pen.lineJoin = "round";
    const visible = this.regionsIn(view);
    if (byId("show-heat").checked) this.drawHeat(view, visible);
    pen.fillStyle = hatching(pen, view.mpp);
    for (const box of this.slide.unreadable) pen.fillRect(...box);
    const hint = byId("show-nuclei").checked ? this.drawNuclei(view) : "";
    if (this.chosen) this.drawChosen(view);
    if (byId("show-heat").checked && view.mpp > 1) this.drawRanks(view);
    this.annotate(view, hint);
  }

  // The colour fades as the cells come into view, and stays on the outlines.
  drawHeat(view, visible) {
    const { pen, slide } = this;
    if (visible.length > MOST_DRAWN_REGIONS) {
      pen.drawImage((this.heatPicture ??= this.paintHeat()), 0, 0, slide.widthUm, slide.heightUm);
    } else {
      const strength = this.regions.length > 1 ? Math.min(Math.max(view.mpp - 1, 0), 1) : 0;
      pen.globalAlpha = strength;
      this.fillRegions(pen, visible, view.mpp);
      pen.globalAlpha = 1 - strength;
      for (const region of strength < 1 ? visible.toReversed() : []) {
        pen.strokeStyle = region.score === null ? "#000" : heat(region.score);
        pen.setLineDash(region.score === null ? [6 * view.mpp] : []);
        pen.lineWidth = (1 + 3 * region.score) * view.mpp;
        pen.stroke(shapeOf(region));
      }
      pen.setLineDash([]);
    }
    pen.globalAlpha = 1;
  }

  // The most suspicious goes on top. The least is a veil that leaves the tissue to be seen.
  fillRegions(pen, regions, mpp) {
    const unscored = hatching(pen, mpp);
    for (const region of regions.toReversed()) {
      pen.fillStyle = region.score === null ? unscored : heat(region.score, 0.18 + 0.42 * Math.min(2 * region.score, 1));
      pen.fill(shapeOf(region), "evenodd");
    }
  }

  paintHeat() {
    const { widthUm, heightUm } = this.slide;
    const mpp = Math.max(widthUm, heightUm) / HEAT_PX;
    const size = { width: Math.ceil(widthUm / mpp), height: Math.ceil(heightUm / mpp) };
    const pen = html("canvas", size).getContext("2d");
    pen.scale(size.width / widthUm, size.height / heightUm);
    this.fillRegions(pen, this.regions, mpp);
    return pen.canvas;
  }

  // Gives a hint for the reader, if there is one.
  drawNuclei(view) {
    const tiles = this.nuclei.tilesIn(view);
    if (tiles.length > MOST_OUTLINED_TILES || view.mpp > 3) return "Zoom in to see nuclei";
    if (view.mpp < 0.5 || !this.viewer.isAnimating()) this.nuclei.draw(this.pen, view, tiles);
    return "";
  }

  drawChosen(view) {
    for (const [style, width] of [["#000", 4], ["#fff", 2]]) {
      this.pen.strokeStyle = style;
      this.pen.lineWidth = width * view.mpp;
      this.pen.stroke(shapeOf(this.chosen));
    }
  }

  drawRanks(view) {
    const { pen } = this;
    pen.save();
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(pen, { font: "bold 12px system-ui", textAlign: "center", textBaseline: "middle" });
    for (const [index, [across, down]] of [...this.slide.pins.entries()].reverse()) {
      const [x, y] = [(across - view.x) / view.mpp, (down - view.y) / view.mpp];
      pen.fillStyle = "#000";
      pen.fill(new Path2D(`M${x} ${y}l-7-10a9 9 0 1 1 14 0z`));
      pen.fillStyle = "#fff";
      pen.fillText(index + 1, x, y - 15);
    }
    pen.restore();
  }

  annotate(view, hint) {
    const power = 10 ** Math.floor(Math.log10(130 * view.mpp));
    const um = [5, 2, 1].map((step) => step * power).find((length) => length <= 130 * view.mpp);
    byId("scale").style.width = `${um / view.mpp}px`;
    byId("scale").textContent = um < 1000 ? `${um} µm` : `${um / 1000} mm`;
    const blurred = view.mpp < this.slide.overviewMpp / 2 && !this.nuclei.tilesIn(view).length;
    const text = blurred ? "Not analysed here, so shown from the overview" : hint;
    if (byId("hint").textContent !== text) byId("hint").textContent = text;
  }
}
