// The board on a page of its own is the widget that the chat opens.

import { byId } from "../dom.js";
import { mountWidget } from "../widget.js";
import { BOARD } from "./wishes.js";

const offer = { ui: { ...BOARD, label: "Board" }, input: {}, text: "" };
byId("board", HTMLElement).append(mountWidget(offer, new AbortController().signal));
