// The zoomable slide and what is drawn over it. The viewport's unit is the micrometre.
"use strict";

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
      PICTURES + (level ? `${name(x, y)}-${shrinks[level - 1]}.jpg` : "overview.jpg"),
  };
}

const shapeOf = (region) => (region.shape ??= new Path2D(region.path));
const onScreen = (view, [x, y]) => [(x - view.x) / view.mpp, (y - view.y) / view.mpp];

class Stage {
  // `regions` is all that can be chosen, gaps too. `onPick` is given the one under a click.
  constructor(slide, regions, answer, onPick) {
    Object.assign(this, { slide, regions, otherMarks: [], chosen: null, drawn: null, waiting: false });
    this.pen = byId("overlay").getContext("2d");
    this.nuclei = new NucleusLayer(slide, () => this.redraw());
    this.heat = answer && new HeatLayer(this, answer);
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
    // The library takes the focus at a click, which would scroll the page under the pointer.
    this.viewer.canvas.focus = () => HTMLElement.prototype.focus.call(this.viewer.canvas, { preventScroll: true });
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

  regionsIn(view, regions = this.regions) {
    return regions.filter(({ box: [x, y, width, height] }) =>
      x <= view.x + view.width && x + width >= view.x && y <= view.y + view.height && y + height >= view.y);
  }

  // The smallest, since drawn regions may lie inside one another.
  regionAt({ x, y }) {
    this.pen.resetTransform();
    return this.regionsIn({ x, y, width: 0, height: 0 }, [...this.otherMarks.filter((one) => one.mark), ...this.regions])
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
    const marked = [...visible, ...this.otherMarks].filter((region) => region.mark);
    this.heat?.draw(pen, view, visible);
    const hint = byId("show-nuclei").checked ? this.drawNuclei(view) : "";
    Object.assign(pen, { strokeStyle: "#545c66", lineWidth: view.mpp });
    for (const box of this.slide.scenes) pen.strokeRect(...box);
    if (this.drawn ?? this.chosen) this.drawOutline(view, this.drawn ?? this.chosen, "#fff");
    for (const region of marked) {
      this.drawOutline(view, region, `rgb(${this.slide.colours[this.slide.classes.indexOf(markedAs(region))] ?? [153, 153, 153]})`);
    }

    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(pen, { font: "bold 12px system-ui", textAlign: "center", textBaseline: "middle" });
    this.slide.scenes.forEach(([x, y, width], index) => this.label(`Scene ${index + 1}`, [x + width / 2, y + 10 * view.mpp]));
    for (const region of marked) {
      const [x, y, width] = region.box;
      this.label(`Marked ${markedAs(region)}`, [x + width / 2, y + 10 * view.mpp]);
    }
    this.heat?.drawLabels(pen, view, visible);
    this.annotate(view, hint);
  }

  // Gives a hint for the reader, if there is one.
  drawNuclei(view) {
    const tiles = this.nuclei.tilesIn(view);
    if (tiles.length > MOST_OUTLINED_TILES || view.mpp > 3) return "Zoom in to see nuclei";
    if (view.mpp < 0.5 || !this.viewer.isAnimating()) this.nuclei.draw(this.pen, view, tiles);
    return "";
  }

  drawOutline(view, region, colour) {
    for (const [style, width] of [["#000", 4], [colour, 2.5]]) {
      this.pen.strokeStyle = style;
      this.pen.lineWidth = width * view.mpp;
      this.pen.stroke(shapeOf(region));
    }
  }

  // `point` is in micrometres, and the pen in the screen's pixels.
  label(text, point) {
    const { pen } = this;
    const [x, y] = onScreen(this.view, point);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 4, fillStyle: "#000" });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }

  annotate(view, hint) {
    const power = 10 ** Math.floor(Math.log10(130 * view.mpp));
    const um = [5, 2, 1].map((step) => step * power).find((length) => length <= 130 * view.mpp);
    byId("scale").style.width = `${um / view.mpp}px`;
    byId("scale").textContent = um < 1000 ? `${um} µm` : `${um / 1000} mm`;
    const blurred = view.mpp < this.slide.overviewMpp / 2 && !this.nuclei.tilesIn(view).length;
    const text = blurred ? "Only the overview has this part" : hint;
    if (byId("hint").textContent !== text) byId("hint").textContent = text;
  }
}
