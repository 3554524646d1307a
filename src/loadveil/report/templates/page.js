// Draws the figures one at a time, so that the page stays responsive while it loads.
const AXIS = {
  automargin: true, fixedrange: true, gridcolor: "#efede8", linecolor: "#d5d1c8",
  zerolinecolor: "#d5d1c8", ticklabelstandoff: 5, title: { standoff: 8 },
};
const STYLE = {
  layout: {
    colorway: PALETTE,
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#3a434d" },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    margin: { l: 8, r: 20, t: 12, b: 8 },
    paper_bgcolor: "#fff0", plot_bgcolor: "#fff0", xaxis: AXIS, yaxis: AXIS,
  },
};
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };

async function drawFigure(figure) {
  const { data, layout, series } = JSON.parse(figure.querySelector("script").textContent);
  const plot = figure.querySelector(".plot");
  const styled = { template: structuredClone(STYLE), dragmode: false, ...layout };
  if (series) await drawSeries(figure, data, styled, series, CONFIG);
  else await Plotly.newPlot(plot, data, styled, CONFIG);
}

(async () => {
  for (const figure of document.querySelectorAll("figure.chart")) {
    await new Promise((next) => setTimeout(next));
    await drawFigure(figure).catch(reportError);
  }
  document.body.dataset.drawn = "all";
})();

for (const details of document.querySelectorAll("details")) {
  details.addEventListener("toggle", () => {
    if (details.open) details.querySelectorAll(".plot").forEach(Plotly.Plots.resize);
  });
}

// On paper every section is open, and each chart scales to the page's width as a picture.
let collapsed = [];
addEventListener("beforeprint", () => {
  collapsed = [...document.querySelectorAll("details:not([open])")];
  for (const details of collapsed) details.open = true;
  for (const svg of document.querySelectorAll(".main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
});
addEventListener("afterprint", () => {
  for (const details of collapsed) details.open = false;
  for (const svg of document.querySelectorAll(".main-svg")) svg.removeAttribute("viewBox");
});
