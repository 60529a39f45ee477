// Ties the case page to the report's viewer in its frame: which slide it shows, and the marks on it.
// The viewer speaks GeoJSON of one slide, and the form holds the marks of all the case's slides.
"use strict";

const toRing = (points) => ({ x: points.map(([x]) => x), y: points.map(([, y]) => y) });

function toPoints({ x, y }) {
  const points = x.map((across, index) => [across, y[index]]);
  return [...points, points[0]];
}

function toMark(slide, { geometry, properties }) {
  const parts = geometry.type === "Polygon" ? [geometry.coordinates] : geometry.coordinates;
  const polygons = parts.map((rings) => {
    const [shell, ...holes] = rings.map((ring) => toRing(ring.slice(0, -1)));
    return { shell, holes };
  });
  return { slide, polygons, label: properties?.classification?.name ?? "" };
}

function toFeature({ polygons, label }) {
  const coordinates = polygons.map(({ shell, holes = [] }) => [shell, ...holes].map(toPoints));
  const properties = label ? { classification: { name: label } } : {};
  return { type: "Feature", geometry: { type: "MultiPolygon", coordinates }, properties };
}

function attach(frame, form) {
  const readOnly = !form || "readOnly" in frame.dataset;
  let slide = Number(frame.dataset.slide);
  let { marks = [] } = JSON.parse(form?.elements.marks.value || frame.dataset.marks);
  let sending = false;

  addEventListener("message", ({ source, origin, data }) => {
    if (source !== frame.contentWindow || origin !== location.origin) return;
    if (data.type === "secondread:ready") {
      const features = marks.filter((mark) => mark.slide === slide).map(toFeature);
      const shown = { type: "FeatureCollection", features };
      source.postMessage({ type: "secondread:marks", marks: shown, readOnly }, origin);
    } else if (data.type === "secondread:marks" && !readOnly) {
      const here = data.marks.features.map((feature) => toMark(slide, feature));
      marks = [...marks.filter((mark) => mark.slide !== slide), ...here];
      form.elements.marks.value = JSON.stringify({ marks });
      document.getElementById("unsaved").hidden = false;
    }
  });

  // Changing the frame alone keeps the comment and the marks that are not yet saved.
  const links = document.querySelectorAll("a[data-report]");
  for (const link of links) {
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      for (const other of links) other.ariaCurrent = other === link ? "true" : null;
      // A new frame, so that nothing the old one still says is taken for this slide's.
      const next = frame.cloneNode();
      next.src = link.dataset.report;
      frame.replaceWith(next);
      [frame, slide] = [next, Number(link.dataset.slide)];
      history.replaceState(null, "", link.href);
    };
  }

  form?.addEventListener("submit", () => (sending = true));
  addEventListener("beforeunload", (event) => {
    if (!sending && (form?.elements.marks.value || form?.elements.comment.value)) event.preventDefault();
  });
}

// As soon as the page is parsed, so that the viewer cannot be ready before anyone listens.
document.addEventListener("readystatechange", () => {
  const frame = document.getElementById("viewer");
  if (frame) attach(frame, document.getElementById("review"));
}, { once: true });
