// The 2-D map: points on a canvas, under a layer of non-overlapping HTML labels.
// A viewport is [xRange, yRange] in map coordinates, and a range is [low, high]. Positions and boxes are in pixels.

const PALETTE = [
  "#3b74d9", "#ee8420", "#2fa45a", "#dc4446", "#8e5fd0", "#1db0c0", "#e262b0", "#a8a51c",
  "#9a623c", "#5d7a94", "#f2b722", "#0d7f74", "#b02a6b", "#79b8f2", "#7fc74a", "#f2938a",
];
const MIN_ZOOM = 1 / 2; // relative to the full map
const MIN_VIEWPORT_SPAN = 0.5; // adjacent points are about 0.2 apart
const ZOOM_DELAY_MS = 250;
const HIT_RADIUS = 14;
const MAX_LABELS = 220;
const LABEL_HEIGHT = 16;
const MAX_LABEL_WIDTH = 240;
const LABEL_DIRECTIONS = [[0, -1], [0, 1], [1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1]]; // above comes first
// Panning is a fraction of the viewport.
const KEY_BINDINGS = {
  "+": { zoom: 1 / 0.6 },
  "=": { zoom: 1 / 0.6 },
  "-": { zoom: 0.6 },
  ArrowLeft: { panX: -0.2 },
  ArrowRight: { panX: 0.2 },
  ArrowUp: { panY: -0.2 },
  ArrowDown: { panY: 0.2 },
};

const getColorStyle = (table, row) => `--color: ${PALETTE[table.clusters[row]]}`;
const getSpan = ([low, high]) => high - low;
const clamp = (value, [low, high]) => Math.min(high, Math.max(low, value));
const isInRange = (value, [low, high]) => low <= value && value <= high;
const boxesOverlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const makePointBox = (x, y) => ({ left: x, right: x, top: y, bottom: y });
const padBox = ({ left, right, top, bottom }, padding) =>
  ({ left: left - padding, right: right + padding, top: top - padding, bottom: bottom + padding });

class EmbeddingMap {
  element = getElement("map");
  measuringContext = document.createElement("canvas").getContext("2d");
  table; // the VectorTable on display
  viewport;
  fullViewport;
  width;
  height;
  queryRows = []; // these and `resultRows` are highlighted
  resultRows = [];
  labelBoxes = [];
  zoomTimer;

  // `onSelect` receives the clicked row, or -1 for a click on the background.
  constructor(onSelect) {
    addGestureListeners(this.element, {
      onMove: (from, to, zoom) => this.panAndZoom(from, to, zoom),
      onClick: ([x, y]) => onSelect(this.hitTest(x, y)),
      onHover: ([x, y]) => this.updateTooltip(this.hitTest(x, y)),
    });
    new ResizeObserver(() => this.table && this.setViewport(this.viewport)).observe(this.element);
    this.element.onmouseleave = () => this.updateTooltip(-1);
    this.element.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.handleKey(event.key)) event.preventDefault();
    };
    for (const button of getElement("zoom").children) button.onclick = () => this.handleKey(button.dataset.key);
  }

  setTable(table) {
    this.table = table;
    this.queryRows = [];
    this.resultRows = [];
    this.fullViewport = this.fitViewport(table.rows, { margin: 1.08, minSpan: 4 * MIN_VIEWPORT_SPAN });
    this.setViewport(this.fullViewport);
  }

  // Returns the bounding box of `rows`, enlarged by the factor `margin`.
  fitViewport(rows, { margin, minSpan }) {
    return [this.table.x, this.table.y].map((coordinates) => {
      const values = rows.map((row) => coordinates[row]).sort((a, b) => a - b);
      const center = (values[0] + values.at(-1)) / 2;
      const halfSpan = (Math.max(values.at(-1) - values[0], minSpan) * margin) / 2;
      return [center - halfSpan, center + halfSpan];
    });
  }

  setViewport(viewport) {
    this.viewport = viewport;
    this.width = this.element.clientWidth;
    this.height = this.element.clientHeight;
    this.drawPoints();
    this.drawLabels();
  }

  // Moves the point at position `from` to position `to`, and scales around it. Never zooms into an empty region.
  panAndZoom(from, to, zoom) {
    const currentSpan = getSpan(this.viewport[0]);
    const minFactor = Math.min(1, (MIN_ZOOM * currentSpan) / getSpan(this.fullViewport[0]));
    const maxFactor = Math.max(1, currentSpan / MIN_VIEWPORT_SPAN);
    const viewport = this.transformViewport(from, to, clamp(zoom, [minFactor, maxFactor]));
    const { rows, x, y } = this.table;
    const isEmpty = !rows.some((row) => isInRange(x[row], viewport[0]) && isInRange(y[row], viewport[1]));
    clearTimeout(this.zoomTimer);
    this.setViewport(zoom > 1 && isEmpty ? this.transformViewport(from, to, 1) : viewport);
  }

  // The center of the returned viewport stays within the full map.
  transformViewport(from, to, zoom) {
    const toFraction = ([x, y], axis) => (axis === 0 ? x / this.width : 1 - y / this.height);
    return this.viewport.map((range, axis) => {
      const halfSpan = getSpan(range) / zoom / 2;
      const low = range[0] + getSpan(range) * (toFraction(from, axis) - toFraction(to, axis) / zoom);
      const center = clamp(low + halfSpan, this.fullViewport[axis]);
      return [center - halfSpan, center + halfSpan];
    });
  }

  // Returns whether `key` is bound to an action.
  handleKey(key) {
    if (key === "0") {
      clearTimeout(this.zoomTimer);
      this.setViewport(this.fullViewport);
      return true;
    }
    if (!(key in KEY_BINDINGS)) return false;
    const { panX = 0, panY = 0, zoom = 1 } = KEY_BINDINGS[key];
    const center = [this.width / 2, this.height / 2];
    // Zoom in on the nearest point, because the center itself may be empty.
    const target = zoom > 1
      ? this.getPosition(this.findNearestRow(...center))
      : [center[0] + panX * this.width, center[1] + panY * this.height];
    this.panAndZoom(target, center, zoom);
    return true;
  }

  drawPoints() {
    const canvas = getElement("points");
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const context = canvas.getContext("2d");
    const { clusters } = this.table;
    const radius = Math.min(4.5, 1.5 + 60 / Math.sqrt(clusters.length));
    context.scale(devicePixelRatio, devicePixelRatio);
    context.globalAlpha = 0.75;
    clusters.forEach((cluster, row) => {
      const [x, y] = this.getPosition(row);
      if (x < -radius || y < -radius || x > this.width + radius || y > this.height + radius) return;
      context.fillStyle = PALETTE[cluster];
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
    });
  }

  highlightRows(queryRows, resultRows) {
    this.queryRows = queryRows;
    this.resultRows = resultRows;
    this.drawLabels();
  }

  // Zooms to the `fraction` of `rows` that is nearest to rows[0]. It is debounced, so the map is still during typing.
  scheduleZoom(rows, fraction = 0.7) {
    clearTimeout(this.zoomTimer);
    if (!rows.length) return;
    const { x, y } = this.table;
    const getDistance = (row) => Math.hypot(x[row] - x[rows[0]], y[row] - y[rows[0]]);
    const sortedRows = rows.toSorted((a, b) => getDistance(a) - getDistance(b));
    const nearestRows = sortedRows.slice(0, Math.ceil(rows.length * fraction));
    const viewport = this.fitViewport(nearestRows, { margin: 1.5, minSpan: 7 });
    this.zoomTimer = setTimeout(() => this.setViewport(viewport), ZOOM_DELAY_MS);
  }

  getPosition(row) {
    const [[left, right], [bottom, top]] = this.viewport;
    const { x, y } = this.table;
    return [((x[row] - left) / (right - left)) * this.width, ((top - y[row]) / (top - bottom)) * this.height];
  }

  // Places labels greedily: the highlighted rows first, then the others in row order, which is by frequency for words.
  drawLabels() {
    const { table } = this;
    const highlightedRows = [...this.queryRows, ...this.resultRows];
    const zoomButtonsBox = { left: 0, right: 52, top: this.height - 130, bottom: this.height };
    const occupiedBoxes = [zoomButtonsBox];
    const elements = [];
    for (const row of highlightedRows) {
      const [x, y] = this.getPosition(row);
      elements.push(createElement("i", { style: `left: ${x}px; top: ${y}px; ${getColorStyle(table, row)}` }));
      occupiedBoxes.push(padBox(makePointBox(x, y), 4));
    }
    const defaultPadding = table.keywords || table.titles ? 20 : 9; // multi-word labels need more separation
    this.labelBoxes = [];
    for (const row of new Set([...highlightedRows, ...table.rows])) {
      if (this.labelBoxes.length >= MAX_LABELS) break;
      const isHighlighted = highlightedRows.includes(row);
      const box = this.findLabelBox(row, isHighlighted, occupiedBoxes);
      if (!box) continue;
      occupiedBoxes.push(padBox(box, isHighlighted ? 1 : defaultPadding));
      this.labelBoxes.push({ ...box, row });
      elements.push(this.createLabel(row, isHighlighted, box));
    }
    getElement("labels").replaceChildren(...elements);
    this.element.classList.toggle("has-highlights", highlightedRows.length > 0);
    this.updateTooltip(-1);
  }

  createLabel(row, isHighlighted, { left, top, right }) {
    const style = `left: ${left}px; top: ${top}px; width: ${right - left}px; ${getColorStyle(this.table, row)}`;
    const label = createElement("span", { style, dir: "auto" }, this.getLabelText(row, isHighlighted));
    if (isHighlighted) label.classList.add("highlighted");
    if (this.queryRows.includes(row)) label.classList.add("query");
    return label;
  }

  // A highlighted row uses the same name as in the side panel.
  getLabelText(row, isHighlighted) {
    return isHighlighted ? getDisplayName(this.table, row) : getMapLabel(this.table, row);
  }

  // Returns a free box for the label of `row`, or undefined. Only a highlighted row tries more than one position.
  findLabelBox(row, isHighlighted, occupiedBoxes) {
    const [x, y] = this.getPosition(row);
    const isInside = (box) => box.left >= 0 && box.top >= 0 && box.right <= this.width && box.bottom <= this.height;
    const isFree = (box) => isInside(box) && !occupiedBoxes.some((other) => boxesOverlap(box, other));
    // Most rows have no space for even the narrowest label, which avoids a slow measureText call.
    const narrowestBox = { left: x - 6, right: x + 6, top: y - 3 - LABEL_HEIGHT, bottom: y - 3 };
    if (!isHighlighted && !isFree(narrowestBox)) return undefined;

    this.measuringContext.font = `${isHighlighted ? 700 : 400} 12px system-ui, sans-serif`;
    const textWidth = this.measuringContext.measureText(this.getLabelText(row, isHighlighted)).width;
    const width = Math.min(MAX_LABEL_WIDTH, this.width / 2, Math.ceil(textWidth) + 7);
    const gaps = isHighlighted ? [6, 16, 30] : [3];
    const directions = isHighlighted ? LABEL_DIRECTIONS : LABEL_DIRECTIONS.slice(0, 1);
    for (const gap of gaps) {
      for (const [dx, dy] of directions) {
        const left = x - width / 2 + dx * (width / 2 + gap);
        const top = y - LABEL_HEIGHT / 2 + dy * (LABEL_HEIGHT / 2 + gap);
        const box = { left, top, right: left + width, bottom: top + LABEL_HEIGHT };
        if (isFree(box)) return box;
      }
    }
    return undefined;
  }

  // Returns the row whose label contains (x, y), or else the nearest row within HIT_RADIUS, or else -1.
  hitTest(x, y) {
    const pointBox = makePointBox(x, y);
    const labelBox = this.labelBoxes.find((box) => boxesOverlap(box, pointBox));
    return labelBox?.row ?? this.findNearestRow(x, y, HIT_RADIUS);
  }

  findNearestRow(x, y, maxDistance = Infinity) {
    let nearestRow = -1;
    let nearestDistance = maxDistance;
    for (const row of this.table.rows) {
      const [rowX, rowY] = this.getPosition(row);
      const distance = Math.hypot(rowX - x, rowY - y);
      if (distance < nearestDistance) {
        nearestRow = row;
        nearestDistance = distance;
      }
    }
    return nearestRow;
  }

  // A `row` of -1 hides the tooltip. It opens toward the center of the map, so that it is not clipped.
  updateTooltip(row) {
    const tooltip = getElement("tooltip");
    tooltip.hidden = row < 0;
    if (tooltip.hidden) return;
    const [x, y] = this.getPosition(row);
    const horizontal = x < this.width / 2 ? `left: ${x + 10}px` : `right: ${this.width - x + 10}px`;
    const vertical = y < this.height / 2 ? `top: ${y + 8}px` : `bottom: ${this.height - y + 8}px`;
    tooltip.replaceChildren(getDisplayName(this.table, row), ...createDetails(this.table, row));
    tooltip.style = `${horizontal}; ${vertical}`;
  }
}
