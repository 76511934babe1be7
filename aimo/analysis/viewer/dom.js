"use strict";
// Everything on the page is built from nodes. No string is ever parsed as markup, and the
// content security policy makes the browser refuse it if one were.

function builder(namespace) {
  /** build("div.one.two", {title: "…", onclick, style: {…}}, ...children); a string is text. */
  return (spec, ...children) => {
    const [tag, ...classes] = spec.split(".");
    const node = document.createElementNS(namespace, tag);
    if (classes.length) node.setAttribute("class", classes.join(" "));
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (name === "style") Object.assign(node.style, value);
      else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
      else if (value != null) node.setAttribute(name, value);
    }
    for (const child of children.flat(3)) if (child || child === 0) node.append(child);
    return node;
  };
}

const html = builder("http://www.w3.org/1999/xhtml");
const svg = builder("http://www.w3.org/2000/svg");
const mathml = builder("http://www.w3.org/1998/Math/MathML");
const byId = (id) => document.getElementById(id);

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
const length = (share) => `${100 * clamp(share || 0, 0, 1)}%`;
const words = (name) => name.replaceAll("_", " ");
const grouped = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 })
  .format;

function duration(seconds) {
  if (seconds < 10) return `${+seconds.toFixed(2)}s`;
  const whole = Math.round(seconds);
  const [h, m, s] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  const parts = h ? [`${h}h`, m && `${m}m`] : [m && `${m}m`, s && `${s}s`];
  return parts.filter(Boolean).join(" ");
}

const card = (title, ...children) => html("section.card", html("h2", title), children);
const badge = (kind, text) => html(`span.badge.${kind}`, text);

function tile(label, value, detail) {
  return html("div.tile", html("span.label", label), html("strong", value), html("small", detail));
}
