// The scenarios run in this order, in one browser.
import "./scenarios/mqtt.js";
import "./scenarios/messages.js";
import "./scenarios/diagnoses.js";
import "./scenarios/past.js";
import "./scenarios/prepared.js";
import "./scenarios/keys.js";
import "./scenarios/managing.js";
import "./scenarios/links.js";
import "./scenarios/standby.js";
import "./scenarios/access.js";
import "./scenarios/audit.js";
import "./scenarios/safety.js";
import "./scenarios/upgrade.js";
import "./scenarios/certificates.js";
import "./scenarios/websocket.js";
