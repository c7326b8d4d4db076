// The side panel's training settings and loss chart.

const LOSS_CHART = { left: 48, bottom: 126, width: 244, height: 116 }; // the plot area, in the SVG's viewBox

function renderTrainingSections({ settings, losses }) {
  const entries = Object.entries(settings).filter(([, value]) => value !== null);
  for (const [name, value] of entries) {
    getElement("settings").append(createElement("dt", {}, name), createElement("dd", {}, String(value)));
  }
  getElement("model").hidden = !entries.length;
  getElement("training").hidden = !losses.length;
  if (losses.length) drawLossChart(losses);
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS(getElement("loss").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// `losses` has one value per epoch, which is null if the loss was not finite.
function drawLossChart(losses) {
  const chart = getElement("loss");
  chart.ariaLabel = `From ${losses[0]?.toFixed(3)} to ${losses.at(-1)?.toFixed(3)} in ${losses.length} epochs`;
  const points = [...losses.entries()].filter(([, loss]) => loss !== null);
  if (!points.length) return;
  const finiteLosses = points.map(([, loss]) => loss);
  const minLoss = Math.min(...finiteLosses);
  const maxLoss = Math.max(...finiteLosses);
  const { left, bottom, width, height } = LOSS_CHART;
  const toX = (epoch) => left + (width * epoch) / Math.max(1, losses.length - 1);
  const toY = (loss) => bottom - (height * (loss - minLoss)) / (maxLoss - minLoss || 1);

  for (const loss of [minLoss, maxLoss]) {
    chart.append(
      createSvgElement("path", { d: `M${left} ${toY(loss)}h${width}`, stroke: "#8884" }),
      createSvgElement("text", { x: left - 8, y: toY(loss) + 4, "text-anchor": "end" }, loss.toPrecision(3)),
    );
  }
  for (const epoch of [0, losses.length - 1]) {
    chart.append(createSvgElement("text", { x: toX(epoch), y: bottom + 19, "text-anchor": "middle" }, epoch + 1));
  }
  const vertices = points.map(([epoch, loss]) => [toX(epoch), toY(loss)]);
  chart.append(createSvgElement("polyline", { points: vertices, fill: "none", stroke: PALETTE[0] }));
  const fill = losses.length > 30 ? "#0000" : PALETTE[0]; // a transparent marker still shows its tooltip
  for (const [epoch, loss] of points) {
    const tooltip = createSvgElement("title", {}, `${loss.toFixed(4)} in epoch ${epoch + 1}`);
    chart.append(createSvgElement("circle", { cx: toX(epoch), cy: toY(loss), r: 3, fill }, tooltip));
  }
}
