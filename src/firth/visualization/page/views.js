// The contents of the side panel. Uses the tables and the navigation functions of page.js.
//
// Each build function returns a view, in which only `elements` is required:
//   elements               the panel's DOM nodes
//   queryRows, resultRows  the rows to highlight on the map
//   zoomRows, zoomFraction the arguments of EmbeddingMap.scheduleZoom
//   defaultRow             the row that Enter selects
//   isSearchResults        whether the panel is a list of matches, which gets more space on a phone

const MAX_SEMANTIC_RESULTS = 100; // every document has some cosine with the query, so the list needs a limit
const MAX_HIGHLIGHTED_RESULTS = 10;

const getRows = (results) => results.map(({ row }) => row);
const getClusterRows = (table, cluster) => table.rows.filter((row) => table.clusters[row] === cluster);
const getClusterName = (table, cluster) => formatWords((table.clusterKeywords ?? table.clusterExemplars)[cluster]);

function createNotFoundNote(query, suggestions, onSelect) {
  const message = `“${query}” is not among the ${formatCount(wordTable.keys.length, wordTable.noun)} on this page.`;
  return createNote(message, ...createSuggestions(suggestions, onSelect));
}

// The default view, when nothing is selected.
function buildLegendView(table) {
  const items = table.clusterExemplars.map((exemplars, cluster) => {
    const size = getClusterRows(table, cluster).length;
    return createListItem({
      name: getClusterName(table, cluster),
      value: size,
      formattedValue: formatNumber(size),
      style: getColorStyle(table, exemplars[0]),
      onclick: () => navigateTo(table, { cluster: String(cluster + 1) }),
    });
  });
  const instruction = createNote(`Choose one to see its ${table.noun}.`);
  return { elements: [createHeading("Clusters"), instruction, createElement("ol", {}, ...items)] };
}

// Lists the exemplars, and then the other members by their similarity to the first exemplar.
function buildClusterView(table, cluster) {
  const exemplars = table.clusterExemplars[cluster];
  const getSimilarity = (row) => dot(table.vectors[row], table.vectors[exemplars[0]]);
  const members = getClusterRows(table, cluster).sort((a, b) => getSimilarity(b) - getSimilarity(a));
  const rows = [...new Set([...exemplars, ...members])];
  const elements = [
    createHeading(getClusterName(table, cluster)),
    createNote(`A cluster of ${formatCount(rows.length, table.noun)}:`),
    createRowList(table, rows),
  ];
  return { elements, resultRows: exemplars, zoomRows: rows };
}

function buildRowView(table, row) {
  const neighbors = table.findNearest(table.vectors[row], 10, [row]);
  const frequency = table.counts ? `Occurs ${formatCount(table.counts[row], "times")}. ` : "";
  const elements = [
    createHeading(getDisplayName(table, row)),
    ...createDetails(table, row),
    createNote(`${frequency}Nearest ${table.noun}:`),
    createResultList(table, neighbors),
  ];
  if (table === documentTable) {
    elements.push(createNote(`Typical ${wordTable.noun}:`), createRowList(wordTable, table.keywords[row]));
  } else if (documentTable) {
    const documents = documentTable.findNearest(termTable.vectors[row], 5);
    elements.push(createNote(`Nearest ${documentTable.noun}:`), createResultList(documentTable, documents));
  }
  const resultRows = getRows(neighbors);
  return { elements, queryRows: [row], resultRows, zoomRows: [row, ...resultRows] };
}

// Shows the neighbors of an exact match, followed by any partial matches. With neither, it suggests corrections.
function buildWordSearchView(text) {
  const query = text.trim();
  const exactRow = wordTable.findRow(text);
  const partialRows = wordTable.searchText(text).filter((row) => row !== exactRow);
  const summary = `${formatCount(partialRows.length, wordTable.noun)} with “${query}”:`;
  if (exactRow >= 0) {
    const view = buildRowView(wordTable, exactRow);
    if (partialRows.length) view.elements.push(createNote(`Also ${summary}`), createRowList(wordTable, partialRows));
    return { ...view, defaultRow: exactRow };
  }
  if (partialRows.length) {
    return {
      elements: [createNote(summary), createRowList(wordTable, partialRows)],
      resultRows: partialRows.slice(0, MAX_HIGHLIGHTED_RESULTS),
      defaultRow: partialRows[0],
      isSearchResults: true,
    };
  }
  const suggestions = suggestWordQueries(query);
  const note = createNotFoundNote(query, suggestions, (search) => navigateTo(wordTable, { search }));
  return { elements: [note], defaultRow: wordTable.findRow(suggestions[0] ?? "") };
}

// Returns keys with a similar spelling, or else `query` with each word corrected to a word that occurs in a title.
function suggestWordQueries(query) {
  const { keys, normalizedKeys, titles } = wordTable;
  const similarKeys = suggestSpellings(query, normalizedKeys);
  if (similarKeys.length || !titles) return similarKeys.map((key) => keys[normalizedKeys.indexOf(key)]);
  const correctWord = (word) => suggestSpellings(word, wordTable.textVocabulary)[0] ?? word;
  const corrected = normalizeText(query).trim().split(" ").map(correctWord).join(" ");
  return corrected && wordTable.searchText(corrected).length ? [corrected] : [];
}

// Returns the query's vector in the document space, and its out-of-vocabulary tokens. If the words are items with
// titles, a query that matches some titles is embedded as those items.
function embedQuery(query) {
  const isKnown = (token) => termTable.findRow(token) >= 0;
  const itemRows = wordTable.titles && !isKnown(query) ? wordTable.searchText(query) : [];
  if (itemRows.length) return { queryVector: termTable.combineRows(itemRows), unknownTokens: [] };
  const tokens = tokenize(query, isKnown);
  const rows = tokens.map((token) => termTable.findRow(token));
  return {
    queryVector: termTable.combineRows(rows.filter((row) => row >= 0)),
    unknownTokens: tokens.filter((_, index) => rows[index] < 0),
  };
}

// Suggests corrections and completions for the first unknown token.
function createUnknownTokensNote(query, unknownTokens) {
  const [token] = unknownTokens;
  const prefix = normalizeKey(token);
  const completions = termTable.normalizedKeys.filter((key) => key.startsWith(prefix)).slice(0, 2);
  const corrections = suggestSpellings(token, termTable.normalizedKeys);
  const suggestions = [...new Set([...corrections, ...completions])].slice(0, MAX_SUGGESTIONS);
  const replaceToken = (replacement) => navigateTo(documentTable, { search: query.split(token).join(replacement) });
  const tokenList = unknownTokens.map((unknown) => `“${unknown}”`).join(", ");
  return createNote(`This page does not know ${tokenList}.`, ...createSuggestions(suggestions, replaceToken));
}

// Lists the documents that contain the query, followed by the other documents in order of cosine similarity.
function buildDocumentSearchView(text) {
  const query = text.trim();
  const { noun, titles, texts } = documentTable;
  const { queryVector, unknownTokens } = embedQuery(query);
  const scores = documentTable.vectors.map((vector) => dot(vector, queryVector));
  const literalRows = documentTable.searchText(query, (a, b) => scores[b] - scores[a]);
  const semanticResults = documentTable.findNearest(queryVector, MAX_SEMANTIC_RESULTS, literalRows);
  const remainingDocuments = formatCount(documentTable.keys.length - literalRows.length, noun);
  const searchedFields = ["name", titles && "title", texts && "text"].filter(Boolean).join(" or ");

  const elements = [];
  if (literalRows.length) {
    const hasScores = isNonzero(queryVector);
    const results = literalRows.map((row) => ({ row, score: hasScores ? scores[row] : undefined }));
    elements.push(
      createNote(`${formatCount(literalRows.length, noun)} with this in the ${searchedFields}:`),
      createResultList(documentTable, results, { initialCount: semanticResults.length ? 5 : 10, query }),
    );
  } else if (unknownTokens.length) {
    elements.push(createUnknownTokensNote(query, unknownTokens));
  }
  if (semanticResults.length) {
    const total = literalRows.length ? `the other ${remainingDocuments}` : remainingDocuments;
    elements.push(
      createNote(`Closest in meaning, ${formatNumber(semanticResults.length)} of ${total}:`),
      createResultList(documentTable, semanticResults, { query }),
    );
  }
  const resultRows = [...literalRows, ...getRows(semanticResults)].slice(0, MAX_HIGHLIGHTED_RESULTS);
  if (!resultRows.length) {
    elements.push(createNote(`None of the ${remainingDocuments} has “${query}” in its ${searchedFields}.`));
  }
  const defaultRow = literalRows.length === 1 ? literalRows[0] : -1;
  return { elements, resultRows, zoomRows: resultRows, defaultRow, isSearchResults: true };
}

// `texts` holds the values of the three analogy inputs.
function buildAnalogyView(texts) {
  if (!texts.every((text) => text.trim())) return { elements: [] };
  const rows = texts.map((text) => wordTable.findRow(text));
  const unknownIndex = rows.indexOf(-1);
  if (unknownIndex >= 0) {
    const query = texts[unknownIndex];
    const itemRows = wordTable.titles ? wordTable.searchText(query).slice(0, MAX_SUGGESTIONS) : [];
    const suggestions = itemRows.length
      ? itemRows.map(getSearchableName)
      : suggestSpellings(query, wordTable.normalizedKeys);
    const replaceInput = (replacement) => submitAnalogy(texts.with(unknownIndex, replacement));
    return { elements: [createNotFoundNote(query, suggestions, replaceInput)] };
  }
  const results = wordTable.solveAnalogy(rows, 5);
  const resultRows = getRows(results);
  return {
    elements: [createResultList(wordTable, results)],
    queryRows: [...new Set(rows)],
    resultRows,
    zoomRows: [...rows, ...resultRows],
    zoomFraction: 1,
  };
}

// Returns a word's display name, or its key if `findRow` would not resolve that name to `row`.
function getSearchableName(row) {
  const name = getDisplayName(wordTable, row);
  return wordTable.findRow(name) === row ? name : wordTable.keys[row];
}
