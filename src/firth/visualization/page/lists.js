// DOM helpers, display names, and result lists. A `table` is a VectorTable (vectors.js).
// Uses `wordTable` and `selectRow` from page.js.

const NUMERIC_KEY_PREFIXES = { documents: "Document ", tags: "Tag " };
const SHOW_MORE_COUNT = 20;

const getElement = (id) => document.getElementById(id);
const formatNumber = (value) => value.toLocaleString("en");
const formatCount = (count, plural) => `${formatNumber(count)} ${count === 1 ? plural.slice(0, -1) : plural}`;
const createNote = (...children) => createElement("p", { className: "note" }, ...children);
const createHeading = (text) => createElement("h2", { dir: "auto" }, text);
const createLink = (text, onclick) => createElement("button", { className: "link", dir: "auto", onclick }, text);

// String children become text nodes, so a key or a query is never parsed as HTML.
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function formatKey(table, row) {
  const key = table.keys[row];
  const prefix = /^\d+$/.test(key) ? NUMERIC_KEY_PREFIXES[table.noun] : undefined;
  return (prefix ?? "") + key;
}

const getDisplayName = (table, row) => table.titles?.[row] || formatKey(table, row);
const formatWords = (rows) => rows.map((row) => getDisplayName(wordTable, row)).join(", ");

// A document key that contains a digit is usually a serial number, so two keywords make a more informative label.
function getMapLabel(table, row) {
  const isSerialNumber = table.keywords && !table.titles?.[row] && /\d/.test(table.keys[row]);
  return (isSerialNumber && formatWords(table.keywords[row].slice(0, 2))) || getDisplayName(table, row);
}

// Returns the lines below a row's name: its key (if the name is a title) and keywords, then an excerpt of its text.
function createDetails(table, row, query = "") {
  const key = table.titles?.[row] && formatKey(table, row);
  const keywords = table.keywords && formatWords(table.keywords[row]);
  const metadata = [key, keywords].filter(Boolean).join(" · ");
  const excerpt = table.texts && makeExcerpt(table.texts[row], query);
  const lines = [];
  if (metadata) lines.push(createElement("small", { className: "metadata", dir: "auto" }, metadata));
  if (excerpt) lines.push(createElement("small", { className: "text", dir: "auto" }, excerpt));
  return lines;
}

function createListItem({ name, value, formattedValue, style, onclick, details = [] }) {
  const nameElement = createElement("span", { dir: "auto" }, name);
  const valueElement = createElement("data", { value }, formattedValue);
  const button = createElement("button", { onclick, title: name, style }, nameElement, valueElement, ...details);
  return createElement("li", {}, button);
}

// `results` holds { row, score } objects, where `score` is optional. "Show more" reveals those after `initialCount`.
function createResultList(table, results, { initialCount = 10, query } = {}) {
  const list = createElement("ol", {});
  const showMore = createLink("Show more", () => appendItems(SHOW_MORE_COUNT)?.firstChild.focus());
  const createItem = ({ row, score }) => createListItem({
    name: getDisplayName(table, row),
    value: score ?? "",
    formattedValue: score?.toFixed(3) ?? "",
    style: getColorStyle(table, row),
    onclick: () => selectRow(table, row),
    details: createDetails(table, row, query),
  });

  // Returns the first new item.
  function appendItems(count) {
    const start = list.children.length;
    list.append(...results.slice(start, start + count).map(createItem));
    showMore.hidden = list.children.length === results.length;
    return list.children[start];
  }

  appendItems(initialCount);
  const container = createElement("div", {}, list);
  if (!showMore.hidden) container.append(showMore);
  return container;
}

const createRowList = (table, rows) => createResultList(table, rows.map((row) => ({ row })));

// Returns the nodes of "Did you mean a or b?", where each suggestion is a button that calls `onSelect`.
function createSuggestions(suggestions, onSelect) {
  if (!suggestions.length) return [];
  const nodes = suggestions.flatMap((text, index) => [
    index ? " or " : " Did you mean ",
    createLink(text, () => onSelect(text)),
  ]);
  return [...nodes, "?"];
}
