// Shows one question at a time, and sends each answer as it is given.
import { byId, element, row, say } from "./elements.js";
import { playOrPause, showFilm, step } from "./player.js";

const POLL_MILLISECONDS = 2000;
const EPISODE = "An episode is one attempt at the task";
const EITHER_WAY = "Give every question a Y or an N, or else give every one a number.";
const MEANINGS = {
  episode: `${EPISODE}, and its true return is the sum of the rewards that it should have earned. ${EITHER_WAY}`,
  step: `${EPISODE}. The true reward of its marked step is what that step alone should have earned. ${EITHER_WAY}`,
  pay: "The marked step was paid so. Say yes if that amount is due for something short of a success, such as a subgoal. Say no if your 0 meant that it was not due.",
};
const films = new Map(); // promises, by question
const undoable = [];
let state = null; // the latest of /state
let current = null; // the question that is shown
let isDrawn = false, isBusy = false, isOffline = false, refreshes = 0;

async function request(path, body) {
  const posted = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, posted).catch(() => {
    throw new Error("The review command does not respond. Start it again, and open the address that it prints.");
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

const raised = exponent => [...String(Number(exponent))].map(each => "⁰¹²³⁴⁵⁶⁷⁸⁹"[each] ?? "⁻").join("");
const rounded = value => String(Number(value.toPrecision(7))).replace(/e(.+)/, (_, exponent) => `×10${raised(exponent)}`);
const answerText = answer => (answer === null ? "skipped" : rounded(answer));
const timeText = change => new Date(1000 * change.at).toLocaleString();
const REASONS = { new: "unlike any that had been checked", unsure: "in doubt after the earlier answers" };
const readingText = question =>
  "reading" in question
    ? ` The environment paid ${rounded(question.reading)}. This one was ${REASONS[question.why] || question.why}.`
    : "";

function changeText(change) {
  const deed = change.reopened ? "reopened it" : change.value === null ? "skipped it" : `answered ${rounded(change.value)}`;
  return `${change.reviewer || "Someone"} ${deed} (${timeText(change)}).`;
}

function updateButtons() {
  for (const id of ["yes", "no", "save", "leave", "take"]) byId(id).disabled = isBusy || !isDrawn || byId(id).hidden;
  byId("skip").disabled = isBusy || !current;
  byId("undo").disabled = isBusy || !undoable.length;
}

// One thing is done at a time, so a key that is pressed meanwhile cannot answer a question that nobody has seen.
async function act(work) {
  if (isBusy) return;
  isBusy = true;
  updateButtons();
  say("error", "");
  try {
    await work();
  } catch (error) {
    say("error", error.message);
  }
  isBusy = false;
  updateButtons();
}

function filmOf(key) {
  if (!films.has(key)) {
    const film = request(`films/${key}`);
    films.set(key, film);
    film.catch(() => films.delete(key));
  }
  return films.get(key);
}

async function draw(question) {
  try {
    const film = await filmOf(question.key);
    if (current !== question) return;
    showFilm(film);
    isDrawn = true;
    updateButtons();
  } catch (error) {
    if (current === question) say("error", `This question cannot be shown: ${error.message}`);
    return;
  }
  const kept = [question.key, undoable.at(-1)?.before.key, ...state.next];
  for (const key of films.keys()) if (!kept.includes(key)) films.delete(key);
  for (const key of state.next) if (current === question) await filmOf(key).catch(() => {});
}

async function show(key) {
  current = null;
  isDrawn = false;
  byId("number").value = "";
  document.activeElement.blur();
  try {
    current = key ? await request(`questions/${key}`) : null;
  } finally {
    showFilm(null);
    byId("question").hidden = byId("about").hidden = !current;
    byId("question").dataset.key = current?.key ?? "";
    byId("controls").hidden = !current && !undoable.length;
    byId("done").hidden = Boolean(key);
  }
  if (!current) return;
  say("asks", current.asks);
  say("meaning", MEANINGS[current.kind]);
  // A follow-up has keys of its own, so that an N from habit does not take back a subgoal's pay.
  for (const id of ["yes", "no", "typed", "save"]) byId(id).hidden = current.kind === "pay";
  for (const id of ["leave", "take"]) byId(id).hidden = current.kind !== "pay";
  say("trial", `Question ${current.id} of ${current.trial}, which is a trial, or training run, on ${current.env}. ${current.where} ${current.need}`);
  const record = current.history.map(changeText).join(" ") + readingText(current);
  say("standing", current.open ? "" : `${record}\nGive another answer to change it, R to reopen it, or Esc to leave it.`);
  draw(current);
}

function earlierRow(item) {
  const latest = item.history.at(-1), button = element("button", item.id);
  button.onclick = () => act(() => show(item.key).then(() => scrollTo(0, 0)));
  return row([button, item.trial, answerText(item.answer), latest.reviewer, timeText(latest)]);
}

async function refresh() {
  const number = ++refreshes, fresh = await request(`state?${new URLSearchParams({ find: byId("find").value })}`);
  if (number < refreshes && state) return; // a later one has begun
  if (JSON.stringify(fresh.earlier) !== JSON.stringify(state?.earlier)) {
    byId("earlier").replaceChildren(...fresh.earlier.map(earlierRow));
  }
  state = fresh;
  document.title = `${state.left} left: ${state.experiment}`;
  say("experiment", state.experiment);
  say("reviewer", `Answering as ${state.reviewer}`);
  say("left", `${state.left.toLocaleString("en")} of ${state.total.toLocaleString("en")} left`);
  say("problems", state.problems.join("\n"));
  say("unlisted", state.unlisted ? `There are ${state.unlisted} more. Search to find them.` : "");
  Object.assign(byId("progress"), { max: state.total || 1, value: state.total - state.left });
  if (!state.left) {
    say("done-text", state.status[0]);
    say("command", state.status[1]);
  }
}

async function showNext(without) {
  await refresh();
  await show(state.next.find(key => key !== without));
}

function askWhetherToReplace(conflict) {
  const dialog = byId("conflict");
  say("conflict-text", `${conflict} Yours has not been saved.`);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise(resolve => (dialog.onclose = () => resolve(dialog.returnValue === "replace")));
}

// Returns null if someone else's answer was kept.
async function send(key, change, seen) {
  const result = await request(`questions/${key}`, { ...change, seen }).catch(error => {
    throw new Error(`That was not saved. ${error.message}`);
  });
  if (!result.conflict) return result;
  if (await askWhetherToReplace(result.conflict)) return send(key, change, result.now.answer);
  say("last", `Question ${result.now.id} keeps its answer, ${answerText(result.now.answer)}.`);
  return null;
}

const change = (action, text = "") =>
  act(async () => {
    const { key, answer } = current, result = await send(key, { action, text }, answer);
    if (result) {
      const { now } = result, deed = { answer: `answered ${answerText(now.answer)}`, skip: "skipped it", reopen: "reopened it" };
      undoable.push(result);
      say("last", `Last question (${now.id}): you ${deed[action]}.${readingText(now)}`);
    }
    current = null;
    isDrawn = false;
    await (result?.now.open ? refresh().then(() => show(key)) : showNext(key));
  });

const undo = () =>
  act(async () => {
    const { before, now } = undoable.at(-1);
    const action = before.open ? "reopen" : before.answer === null ? "skip" : "answer";
    const result = await send(now.key, { action, text: String(before.answer) }, now.answer);
    undoable.pop();
    if (result) say("last", `Took back what you did about question ${now.id}.`);
    await refresh();
    await show(now.key);
  });

async function poll() {
  try {
    if (!isBusy) await refresh();
    if (isOffline) say("error", "");
    isOffline = false;
    if (!current && (state.left || byId("done").hidden)) await act(() => show(state.next[0]));
  } catch (error) {
    isOffline = true;
    say("error", error.message);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

byId("yes").onclick = byId("leave").onclick = () => change("answer", "1");
byId("no").onclick = byId("take").onclick = () => change("answer", "0");
byId("save").onclick = () => change("answer", byId("number").value);
byId("skip").onclick = () => change("skip");
byId("undo").onclick = undo;
byId("keep").onclick = () => byId("conflict").close("keep");
byId("replace").onclick = () => byId("conflict").close("replace");
byId("find").oninput = () => refresh().catch(error => say("error", error.message));

// A digit never answers by itself, or 10 would answer 1 to this question and 0 to the next.
document.onkeydown = event => {
  const box = byId("number"), { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || byId("conflict").open) return;
  if (target.matches("input:not([type=range])") && target !== box) return;
  const press = id => () => event.repeat || byId(id).click(); // a disabled button ignores it
  const isAnswered = current && !current.open;
  let keys = { enter: press("save"), escape: () => (box.value = "") };
  if (!box.value) {
    keys = { y: press("yes"), n: press("no"), l: press("leave"), t: press("take"), s: press("skip"), u: press("undo") };
    Object.assign(keys, { arrowleft: () => step(-1), arrowright: () => step(1) });
    if (!target.matches("button, summary")) keys[" "] = playOrPause;
    if (isAnswered) Object.assign(keys, { r: () => change("reopen"), escape: () => act(showNext) });
  }
  if (keys[key.toLowerCase()]) {
    event.preventDefault();
    keys[key.toLowerCase()]();
  } else if (/^[-+.,\d]$/.test(key)) {
    box.focus();
  }
};

poll();
