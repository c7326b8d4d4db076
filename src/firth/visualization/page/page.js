// The entry point. Every user action passes a new state to the router (router.js), which calls `render`.
//
// A state is an object of optional strings. They are the URL fragment's parameters, so their names must not change:
//   map       the noun of the displayed table; by default, the words
//   key       the selected row; or `search`, a query; or `cluster`, a 1-based cluster number
//   a, b, c   the analogy's inputs
//   asking    set if the analogy was the last thing edited
// A state may come from an untrusted link, so its values are only ever looked up or displayed as text.

const pageData = JSON.parse(getElement("data").textContent);
const tables = pageData.maps.map((mapData) => new VectorTable(mapData, pageData.dimensions));
const [wordTable, documentTable] = tables;
// Word vectors in the document space (search_terms.py). The first rows correspond to those of `wordTable`.
const termTable = pageData.terms && new VectorTable(pageData.terms, pageData.dimensions);
const searchInput = getElement("search");
const analogyInputs = [...getElement("analogy").children];
const router = new Router(render);
const embeddingMap = new EmbeddingMap((row) => {
  if (row < 0) clearSelection();
  else selectRow(embeddingMap.table, row, { keepViewport: true });
});
let defaultRow; // the row that Enter selects

function render(state, { keepViewport = false } = {}) {
  const table = tables.find((candidate) => candidate.noun === state.map) ?? wordTable;
  const analogyTexts = [state.a, state.b, state.c].map((text) => text ?? "");
  const resultView = buildResultView(table, state);
  const analogyView = buildAnalogyView(analogyTexts);
  const isAnalogyActive = state.asking && table === wordTable;
  defaultRow = resultView.defaultRow;

  setInputValue(searchInput, resultView.searchText ?? state.key ?? state.search ?? "");
  analogyInputs.forEach((input, index) => setInputValue(input, analogyTexts[index]));
  const panelButtonHadFocus = document.activeElement?.matches("aside button");
  getElement("result").replaceChildren(...resultView.elements);
  getElement("answer").replaceChildren(...analogyView.elements);
  getElement("try-example").hidden = !pageData.example || analogyTexts.some(Boolean);
  getElement("back").hidden = !router.backStack.length;
  document.body.classList.toggle("search-results", Boolean(resultView.isSearchResults));

  const { queryRows = [], resultRows = [], zoomRows = [], zoomFraction } = isAnalogyActive ? analogyView : resultView;
  showTable(table);
  embeddingMap.highlightRows(queryRows, resultRows);
  embeddingMap.scheduleZoom(keepViewport ? [] : zoomRows, zoomFraction);
  scrollPanelTo(getElement(isAnalogyActive ? "analogy-section" : "result"));
  // The focused button was removed from the DOM, so move the focus to the content that replaced it.
  if (panelButtonHadFocus) getElement(isAnalogyActive ? "answer" : "result").focus({ preventScroll: true });
}

// Assigning an unchanged value would move the caret during typing.
function setInputValue(input, value) {
  if (input.value !== value) input.value = value;
}

// scrollIntoView would also scroll a notebook that embeds the page.
function scrollPanelTo(section) {
  const panel = getElement("panel");
  const panelBounds = panel.getBoundingClientRect();
  const { top, bottom } = section.getBoundingClientRect();
  panel.scrollTop += Math.min(top - panelBounds.top - 8, Math.max(0, bottom - panelBounds.bottom));
}

function buildResultView(table, { key, search, cluster }) {
  const row = table.keys.indexOf(key);
  if (row >= 0) return { ...buildRowView(table, row), searchText: formatKey(table, row) };
  const query = key ?? search;
  if (query?.trim()) return table === wordTable ? buildWordSearchView(query) : buildDocumentSearchView(query);
  return table.clusterExemplars[cluster - 1] ? buildClusterView(table, cluster - 1) : buildLegendView(table);
}

function showTable(table) {
  if (table === embeddingMap.table) return;
  const subset = table.totalCount > table.keys.length ? `${formatNumber(table.keys.length)} of ` : "";
  const size = subset + formatCount(table.totalCount, table.noun);
  getElement("summary").textContent = `${size} · ${pageData.dimensions} dimensions`;
  searchInput.placeholder = getSearchPlaceholder(table);
  getElement("analogy-section").hidden = table !== wordTable;
  for (const [index, tab] of [...getElement("tabs").children].entries()) tab.ariaPressed = tables[index] === table;
  embeddingMap.setTable(table);
}

function getSearchPlaceholder(table) {
  if (table === documentTable) return "Search by subject or name";
  return table.titles ? "Search by title or id" : `Search the ${table.noun}`;
}

// `selection` has a `key`, `search` or `cluster`. The analogy's inputs are preserved, so that a user can look a word
// up while filling them in.
function navigateTo(table, selection, options) {
  const { a, b, c } = router.state;
  router.navigate({ map: table === wordTable ? "" : table.noun, ...selection, a, b, c }, options);
}

function selectRow(table, row, options) {
  navigateTo(table, { key: table.keys[row] }, options);
}

function submitAnalogy([a, b, c], editSession) {
  const { key, search, cluster } = router.state;
  router.navigate({ key, search, cluster, a, b, c, asking: "1" }, { editSession, keepViewport: !(a && b && c) });
}

function clearSelection() {
  router.navigate({ map: router.state.map });
}

function handleSearchInput() {
  const search = searchInput.value;
  const previousSearch = router.state.search ?? "";
  const isEdit = search.startsWith(previousSearch) || previousSearch.startsWith(search);
  if (!isEdit) router.endEditSession();
  navigateTo(embeddingMap.table, { search }, { editSession: "search" });
}

function submitSearch() {
  if (defaultRow >= 0) selectRow(embeddingMap.table, defaultRow, { editSession: "search" });
  router.endEditSession();
  // Dismiss the on-screen keyboard, which covers the results.
  if (matchMedia("(hover: none) and (pointer: coarse)").matches) searchInput.blur();
}

for (const table of tables) {
  getElement("tabs").append(createElement("button", { onclick: () => navigateTo(table, {}) }, table.noun));
}
getElement("tabs").hidden = tables.length < 2;
searchInput.oninput = handleSearchInput;
searchInput.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.isComposing) submitSearch();
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) clearSelection();
});
getElement("analogy").oninput = () => submitAnalogy(analogyInputs.map((input) => input.value), "analogy");
getElement("back").onclick = () => router.goBack();
getElement("try-example").onclick = () => submitAnalogy(pageData.example.map(getSearchableName));
pageData.example?.forEach((row, index) => {
  analogyInputs[index].placeholder = getDisplayName(wordTable, row);
});
renderTrainingSections(pageData);

const pendingSearch = searchInput.value; // typed while the page was loading
router.loadFromUrl();
if (pendingSearch) navigateTo(embeddingMap.table, { search: pendingSearch }, { editSession: "search" });
document.body.dataset.ready = "true";
