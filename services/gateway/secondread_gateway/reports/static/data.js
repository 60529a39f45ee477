// Loading data, and building elements from it. Text is only ever set as text.
"use strict";

const FOLDER = "report/";
const received = new Map();

// Each data file calls this. A page opened from a folder may run files, but not fetch them.
function receive(name, data) {
  received.set(name, data);
}

function load(name) {
  return new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = `${FOLDER}${name}.js`;
    script.onload = script.onerror = () => {
      script.remove();
      const data = received.get(name);
      if (received.delete(name)) resolve(data);
      else reject(new Error(`${FOLDER}${name}.js is missing.`));
    };
    document.head.append(script);
  });
}

const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Viridis. It gets steadily lighter, so it reads the same without colour.
const HEAT = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

function heat(score, opacity = 1) {
  const along = score * (HEAT.length - 1);
  const step = Math.min(Math.floor(along), HEAT.length - 2);
  const mixed = HEAT[step].map((from, i) => from + (along - step) * (HEAT[step + 1][i] - from));
  return `rgba(${mixed.map(Math.round)},${opacity})`;
}
