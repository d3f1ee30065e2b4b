/** The server renders everything. These modules send commands, and fetch what an event has made stale. */

import { onToken } from "./chat.js";
import { adopt } from "./dom.js";
import "./editor.js";
import { listen } from "./events.js";
import "./fleet.js";
import "./keys.js";
import { arrive } from "./navigate.js";
import "./post.js";
import "./voice.js";

adopt(document);
arrive();
listen(onToken);
