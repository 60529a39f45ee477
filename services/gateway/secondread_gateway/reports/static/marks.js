// Marking regions with their right classes, as GeoJSON that `train` and QuPath read.
"use strict";

const BOX_TEXT = "Your own outline. Its class is the one under “Mark as…”.";

const markedAs = (region) => region?.mark?.properties?.classification?.name ?? "";

// A path's rings, which `holes` groups into polygons, in level-0 pixels.
function geometryOf({ path, holes }, slide) {
  const rings = path.split("z").filter(Boolean).map((ring) => {
    const steps = ring.match(/-?\d+/g).map(Number);
    const points = [];
    for (let i = 0, x = 0, y = 0; i < steps.length; i += 2) {
      [x, y] = [x + steps[i], y + steps[i + 1]];
      points.push([x / slide.mppX, y / slide.mppY].map((px) => Math.round(100 * px) / 100));
    }
    return [...points, points[0]];
  });
  const polygons = holes.map((count) => rings.splice(0, 1 + count));
  return polygons.length === 1
    ? { type: "Polygon", coordinates: polygons[0] }
    : { type: "MultiPolygon", coordinates: polygons };
}

// The reverse, for a mark that comes from elsewhere.
function outlineOf({ type, coordinates }, slide) {
  const polygons = type === "Polygon" ? [coordinates] : coordinates;
  const rings = polygons.flat().map((ring) =>
    ring.slice(0, -1).map(([x, y]) => [Math.round(x * slide.mppX), Math.round(y * slide.mppY)]));
  const steps = (ring) => ring.slice(1).map(([x, y], i) => `${x - ring[i][0]} ${y - ring[i][1]}`).join(" ");
  const [[left, top], [right, bottom]] = [Math.min, Math.max].map((most) =>
    rings.flat().reduce((a, b) => [most(a[0], b[0]), most(a[1], b[1])]));
  return {
    path: rings.map((ring) => `M${ring[0].join(" ")}l${steps(ring)}z`).join(""),
    holes: polygons.map((polygon) => polygon.length - 1),
    box: [left, top, right - left, bottom - top],
  };
}

// While "Draw a box" is pressed, a drag draws and does not pan. `onDrawn` is given the box.
function offerBoxes(stage, onDrawn) {
  const { viewer, slide } = stage;
  const [button, sides] = [byId("draw"), [slide.widthUm, slide.heightUm]];
  const press = (pressed) => button.setAttribute("aria-pressed", pressed);
  const pointOf = ({ position }) => {
    const { x, y } = viewer.viewport.pointFromPixel(position, true);
    return [x, y].map((um, axis) => Math.floor(Math.min(Math.max(um, 0), sides[axis])));
  };
  let start = null;
  button.onclick = () => press(button.getAttribute("aria-pressed") !== "true");
  viewer.addHandler("canvas-press", (event) => {
    start = button.getAttribute("aria-pressed") === "true" ? pointOf(event) : null;
    viewer.gestureSettingsTouch.flickEnabled = !start;
  });
  viewer.addHandler("canvas-drag", (event) => {
    if (!start) return;
    event.preventDefaultAction = true;
    const end = pointOf(event);
    const [x, y] = start.map((um, axis) => Math.min(um, end[axis]));
    const [width, height] = start.map((um, axis) => Math.abs(um - end[axis]));
    const path = `M${x} ${y}l${width} 0 0 ${height} ${-width} 0z`;
    stage.drawn = { path, holes: [0], box: [x, y, width, height], name: "Box", text: BOX_TEXT };
    stage.redraw();
  });
  viewer.addHandler("canvas-release", () => {
    const box = stage.drawn;
    [start, stage.drawn] = [null, null];
    stage.redraw();
    if (!box?.box[2] || !box.box[3]) return;
    press(false);
    onDrawn(box);
  });
}

// A region's `mark` is a GeoJSON feature. On its own, the page keeps marks in the browser and saves
// them as a file. In a frame, the page around it keeps them.
class Marks {
  constructor(slide, regions, onChange) {
    Object.assign(this, { slide, regions, onChange, key: `secondread-marks-${slide.marksKey}` });
    this.others = []; // Marks that are none of this report's regions.
    const options = [...slide.classes, ""].map((name) => html("option", { value: name }, name || "No mark"));
    byId("mark").append(...options);
    byId("mark").onchange = () => this.set(this.chosen, byId("mark").value);
    byId("save").onclick = () => this.save();
    if (FRAMED) {
      addEventListener("message", ({ source, origin, data }) => {
        if (source !== parent || origin !== location.origin || data?.type !== "secondread:marks") return;
        byId("mark").hidden = byId("draw").hidden = Boolean(data.readOnly);
        this.restore(data.marks);
      });
    }
  }

  get collection() {
    const features = [...this.regions, ...this.others].flatMap((region) => region.mark ?? []);
    return { type: "FeatureCollection", secondread: { marks: 1, slide_sha256: this.slide.sha256 }, features };
  }

  open() {
    if (FRAMED) parent.postMessage({ type: "secondread:ready" }, "/");
    else this.restore(JSON.parse(this.stored((storage) => storage.getItem(this.key))) ?? { features: [] });
  }

  // A browser may forbid storage. The marks then last until the page is closed.
  stored(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  restore({ features }) {
    const unmarked = new Map(this.regions.map((region) => [region.path, region]));
    for (const region of this.regions) region.mark = null;
    this.others = [];
    for (const mark of features) {
      const outline = outlineOf(mark.geometry, this.slide);
      const region = unmarked.get(outline.path);
      if (unmarked.delete(outline.path)) region.mark = mark;
      else this.others.push({ ...outline, mark, name: "Mark", text: "A marked area." });
    }
    this.changed();
  }

  set(region, name) {
    const { slide } = this;
    if (!region.anchor && !this.others.includes(region)) this.others.push(region);
    region.mark = !name ? null : {
      type: "Feature",
      geometry: region.mark?.geometry ?? geometryOf(region, slide),
      properties: {
        objectType: "annotation",
        name: region.name,
        classification: { name, color: slide.colours[slide.classes.indexOf(name)] },
        measurements: { id: region.id },
      },
    };
    if (FRAMED) parent.postMessage({ type: "secondread:marks", marks: this.collection }, "/");
    else this.stored((storage) => storage.setItem(this.key, JSON.stringify(this.collection)));
    this.changed();
  }

  changed() {
    const count = this.collection.features.length;
    byId("save").hidden = FRAMED || !count;
    byId("save").textContent = `Save ${count} mark${count === 1 ? "" : "s"}`;
    this.offer(this.chosen);
    this.onChange();
  }

  offer(region) {
    this.chosen = region;
    byId("mark").disabled = !region?.holes?.length;
    byId("mark").selectedIndex = 1 + this.slide.classes.indexOf(markedAs(region));
  }

  save() {
    const file = new Blob([JSON.stringify(this.collection)], { type: "application/geo+json" });
    const link = html("a", { href: URL.createObjectURL(file), download: `${this.slide.id || "slide"}.marks.geojson` });
    link.click();
    URL.revokeObjectURL(link.href);
  }
}
