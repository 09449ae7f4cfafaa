// Shows a question's plots, or plays its frames in a loop.
import { byId, row } from "./elements.js";

let frames = [], position = 0, timer = null;

function draw(index) {
  position = index;
  byId("frame").src = frames[index].image;
  byId("caption").textContent = frames[index].caption;
  byId("position").value = index;
  byId("player").classList.toggle("marked", frames[index].is_marked);
}

function pause() {
  clearTimeout(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function play() {
  byId("play").textContent = "Pause";
  timer = setTimeout(() => {
    draw((position + 1) % frames.length);
    play();
  }, 1000 * frames[position].seconds);
}

export function playOrPause() {
  if (frames.length) (timer === null ? play : pause)();
}

export function step(by) {
  pause();
  if (frames.length) draw(Math.min(Math.max(position + by, 0), frames.length - 1));
}

// Without a film, it says that one is on its way.
export function showFilm(film) {
  pause();
  frames = film?.before_and_after ? film.frames : [];
  byId("loading").hidden = Boolean(film);
  byId("video").hidden = !frames.length;
  byId("plot").hidden = !film || frames.length > 0;
  byId("values").hidden = !film || film.numbers.length < 2;
  byId("note").textContent = film?.note ?? "";
  if (!film) return;
  byId("numbers").replaceChildren(...film.numbers.map((cells, index) => row(cells, index ? "td" : "th")));
  if (!frames.length) {
    byId("plot").src = film.frames[0].image;
    return;
  }
  ["before", "after"].forEach((name, index) => {
    const frame = frames[film.before_and_after[index]];
    byId(name).querySelector("img").src = frame.image;
    byId(name).querySelector("figcaption").textContent = frame.caption;
  });
  byId("position").max = frames.length - 1;
  draw(0);
  play();
}

byId("play").onclick = playOrPause;
byId("position").oninput = event => step(event.target.valueAsNumber - position);
