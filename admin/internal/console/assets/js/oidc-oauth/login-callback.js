// The provider sends the browser here, to RabbitMQ's path. The console takes the answer up, with no code in its address.
sessionStorage.setItem("sign-on-answer", location.search);
location.replace("../../");
