import { render } from "preact";
import { App } from "./app.tsx";
import { takeToken } from "./data/session.ts";
import { applyTheme, chosenTheme } from "./views/theme.tsx";

applyTheme(chosenTheme());
render(<App firstToken={takeToken()} />, document.body);
